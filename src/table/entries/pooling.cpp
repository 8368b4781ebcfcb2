// Pooling.

#include "kiln/pooling.h"

#include <array>

#include "table/entries/families.h"

namespace kiln::table {
namespace {

Value both(const ValuesIndices& maxima) { return std::vector{maxima.values, maxima.indices}; }

Value pool_maxima(const Args& a, int axes, bool with_indices) {
  const Dims kernel = a.dims("kernel_size");
  const MaxPool2dOptions options{a.optional_dims("stride"), a.dims("padding"), a.dims("dilation"),
                                 a.flag("ceil_mode")};
  constexpr std::array plain{max_pool1d, max_pool2d, max_pool3d};
  constexpr std::array indexed{max_pool1d_with_indices, max_pool2d_with_indices, max_pool3d_with_indices};
  if (with_indices) return both(indexed[axes - 1](a.input(), kernel, options));
  return plain[axes - 1](a.input(), kernel, options);
}

Tensor pool_means(const Args& a, int axes) {
  AvgPool2dOptions options{a.optional_dims("stride"), a.dims("padding"), a.flag("ceil_mode"),
                           a.flag("count_include_pad")};
  if (a.has("divisor_override")) options.divisor_override = a.integer("divisor_override");
  return std::array{avg_pool1d, avg_pool2d, avg_pool3d}[axes - 1](a.input(), a.dims("kernel_size"), options);
}

/// None stands for the input's own size.
Dims output_size(const Args& a, int axes) {
  const Value& given = a.value("output_size");
  if (!given.is_list() || a.input().dim() < axes) return a.dims("output_size");
  if (std::ssize(given.items()) != axes) a.refuse("output_size", "an integer, or one for each axis");
  Dims size;
  for (const Value& item : given.items()) {
    if (!item.is_none() && !item.is_integer()) a.refuse("output_size", "made of integers and None");
    size.push_back(item.is_none() ? a.input().size(size.size() - axes) : item.integer());
  }
  return size;
}

Value adapt_maxima(const Args& a, int axes, bool with_indices) {
  constexpr std::array plain{adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d};
  constexpr std::array indexed{adaptive_max_pool1d_with_indices, adaptive_max_pool2d_with_indices,
                               adaptive_max_pool3d_with_indices};
  if (with_indices) return both(indexed[axes - 1](a.input(), output_size(a, axes)));
  return plain[axes - 1](a.input(), output_size(a, axes));
}

/// ATen's forms always give a list.
Value listed_maxima(const Args& a, int axes, Value (*find)(const Args&, int, bool)) {
  return a.flag("first_only") ? Value(std::vector{find(a, axes, false).tensor()}) : find(a, axes, true);
}

constexpr Entry pooling_list[] = {
    {"max_pool1d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False, "
     "return_indices=False)",
     function | functional | aten, [](const Args& a) { return pool_maxima(a, 1, a.flag("return_indices")); },
     "input=float[n,2,5], kernel_size=2"},
    {"max_pool1d_with_indices(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False, *, "
     "first_only=False)",
     functional | aten, [](const Args& a) { return listed_maxima(a, 1, pool_maxima); },
     "input=float[n,2,5], kernel_size=2"},
    {"avg_pool1d(input, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad=True)",
     function | functional | aten, [](const Args& a) { return pool_means(a, 1); },
     "input=float[n,2,5], kernel_size=2"},
    {"adaptive_avg_pool1d(input, output_size)", function | functional | aten,
     [](const Args& a) { return adaptive_avg_pool1d(a.input(), output_size(a, 1)); },
     "input=float[n,2,5], output_size=3"},
    {"adaptive_max_pool1d(input, output_size, return_indices=False)", functional,
     [](const Args& a) { return adapt_maxima(a, 1, a.flag("return_indices")); },
     "input=float[n,2,5], output_size=3"},
    {"adaptive_max_pool1d(input, output_size, *, first_only=False)", aten,
     [](const Args& a) { return listed_maxima(a, 1, adapt_maxima); }, "input=float[n,2,5], output_size=3"},

    {"max_pool2d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False, "
     "return_indices=False)",
     function | functional | aten, [](const Args& a) { return pool_maxima(a, 2, a.flag("return_indices")); },
     "input=float[n,2,5,4], kernel_size=2"},
    {"max_pool2d_with_indices(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False, *, "
     "first_only=False)",
     functional | aten, [](const Args& a) { return listed_maxima(a, 2, pool_maxima); },
     "input=float[n,2,5,4], kernel_size=2"},
    {"avg_pool2d(input, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad=True, "
     "divisor_override=None)",
     functional | aten, [](const Args& a) { return pool_means(a, 2); },
     "input=float[n,2,5,4], kernel_size=2"},
    {"adaptive_avg_pool2d(input, output_size)", functional | aten,
     [](const Args& a) { return adaptive_avg_pool2d(a.input(), output_size(a, 2)); },
     "input=float[n,2,5,4], output_size=(2,3)"},
    {"_adaptive_avg_pool2d(input, output_size)", aten,
     [](const Args& a) { return adaptive_avg_pool2d(a.input(), output_size(a, 2)); },
     "input=float[n,2,5,4], output_size=1"},
    {"adaptive_max_pool2d(input, output_size, return_indices=False)", functional,
     [](const Args& a) { return adapt_maxima(a, 2, a.flag("return_indices")); },
     "input=float[n,2,5,4], output_size=(2,3)"},
    {"adaptive_max_pool2d(input, output_size, *, first_only=False)", aten,
     [](const Args& a) { return listed_maxima(a, 2, adapt_maxima); },
     "input=float[n,2,5,4], output_size=(2,3)"},

    {"max_pool3d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False, "
     "return_indices=False)",
     function | functional | aten, [](const Args& a) { return pool_maxima(a, 3, a.flag("return_indices")); },
     "input=float[n,2,3,5,4], kernel_size=2"},
    {"max_pool3d_with_indices(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False, *, "
     "first_only=False)",
     functional | aten, [](const Args& a) { return listed_maxima(a, 3, pool_maxima); },
     "input=float[n,2,3,5,4], kernel_size=2"},
    {"avg_pool3d(input, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad=True, "
     "divisor_override=None)",
     functional | aten, [](const Args& a) { return pool_means(a, 3); },
     "input=float[n,2,3,5,4], kernel_size=2"},
    {"adaptive_avg_pool3d(input, output_size)", functional | aten,
     [](const Args& a) { return adaptive_avg_pool3d(a.input(), output_size(a, 3)); },
     "input=float[n,2,3,5,4], output_size=(2,2,3)"},
    {"_adaptive_avg_pool3d(input, output_size)", aten,
     [](const Args& a) { return adaptive_avg_pool3d(a.input(), output_size(a, 3)); },
     "input=float[n,2,3,5,4], output_size=1"},
    {"adaptive_max_pool3d(input, output_size, return_indices=False)", functional,
     [](const Args& a) { return adapt_maxima(a, 3, a.flag("return_indices")); },
     "input=float[n,2,3,5,4], output_size=(2,2,3)"},
    {"adaptive_max_pool3d(input, output_size, *, first_only=False)", aten,
     [](const Args& a) { return listed_maxima(a, 3, adapt_maxima); },
     "input=float[n,2,3,5,4], output_size=(2,2,3)"},
};

}  // namespace

std::span<const Entry> pooling_entries() { return pooling_list; }

}  // namespace kiln::table
