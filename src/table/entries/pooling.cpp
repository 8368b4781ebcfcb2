// Pooling.

#include "kiln/pooling.h"
#include "table/entries/families.h"

namespace kiln::table {
namespace {

Value pool_maxima(const Args& a) {
  const MaxPool2dOptions options{a.optional_dims("stride"), a.dims("padding"), a.dims("dilation"),
                                 a.flag("ceil_mode")};
  if (!a.flag("return_indices")) return max_pool2d(a.input(), a.dims("kernel_size"), options);
  const auto [values, indices] = max_pool2d_with_indices(a.input(), a.dims("kernel_size"), options);
  return std::vector{values, indices};
}

/// None stands for the input's own size.
Dims output_size(const Args& a) {
  const Value& given = a.value("output_size");
  if (!given.is_list() || a.input().dim() < 2) return a.dims("output_size");
  if (given.items().size() != 2) a.refuse("output_size", "an integer or a pair");
  Dims size;
  for (const Value& item : given.items()) {
    if (!item.is_none() && !item.is_integer()) a.refuse("output_size", "made of integers and None");
    size.push_back(item.is_none() ? a.input().size(size.size() - 2) : item.scalar().to<std::int64_t>());
  }
  return size;
}

constexpr Entry pooling_list[] = {
    {"max_pool2d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False, "
     "return_indices=False)",
     function | functional, [](const Args& a) { return pool_maxima(a); },
     "input=float[n,2,4,4], kernel_size=2"},
    {"avg_pool2d(input, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad=True, "
     "divisor_override=None)",
     functional,
     [](const Args& a) {
       return avg_pool2d(a.input(), a.dims("kernel_size"),
                         {a.optional_dims("stride"), a.dims("padding"), a.flag("ceil_mode"),
                          a.flag("count_include_pad"), a.optional_integer("divisor_override")});
     },
     "input=float[n,2,4,4], kernel_size=2"},
    {"adaptive_avg_pool2d(input, output_size)", functional,
     [](const Args& a) { return adaptive_avg_pool2d(a.input(), output_size(a)); },
     "input=float[n,2,5,5], output_size=(2,3)"},
};

}  // namespace

std::span<const Entry> pooling_entries() { return pooling_list; }

}  // namespace kiln::table
