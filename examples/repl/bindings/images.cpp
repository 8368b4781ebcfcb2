// Convolution, batch norm and pooling.

#include <kiln/batch_norm.h>
#include <kiln/convolution.h>
#include <kiln/pooling.h>

#include "binding.h"

namespace kiln::repl {
namespace {

Tensor convolve(const Invocation& a) {
  const bool is_named = a.value("padding").is(Type::string);
  return conv2d(a.input(), a.tensor("weight"), a.optional_tensor("bias"),
                {.stride = a.dims("stride"),
                 .padding = is_named ? ConvPadding(std::string_view(a.text("padding")))
                                     : ConvPadding(a.dims("padding")),
                 .dilation = a.dims("dilation"),
                 .groups = a.integer("groups")});
}

Tensor normalize_batch(const Invocation& a) {
  return batch_norm(a.input(), a.optional_tensor("running_mean"), a.optional_tensor("running_var"),
                    a.optional_tensor("weight"), a.optional_tensor("bias"),
                    {.training = a.flag("training"),
                     .momentum = a.real("momentum"),
                     .eps = a.real("eps"),
                     .residual = a.optional_tensor("residual"),
                     .relu = a.flag("relu")});
}

Value pool_maxima(const Invocation& a) {
  const MaxPool2dOptions options{a.optional_dims("stride"), a.dims("padding"), a.dims("dilation"),
                                 a.flag("ceil_mode")};
  if (!a.flag("return_indices")) return max_pool2d(a.input(), a.dims("kernel_size"), options);
  const auto [values, indices] = max_pool2d_with_indices(a.input(), a.dims("kernel_size"), options);
  return std::vector{values, indices};
}

/// None stands for the input's own size.
Dims output_size(const Invocation& a) {
  const Value& given = a.value("output_size");
  if (!given.is_sequence() || a.input().dim() < 2) return a.dims("output_size");
  if (given.items().size() != 2) a.refuse("output_size", "an integer or a pair");
  Dims size;
  for (const Value& item : given.items()) {
    if (!item.is_none() && !item.is_integer()) a.refuse("output_size", "made of integers and None");
    size.push_back(item.is_none() ? a.input().size(size.size() - 2) : item.scalar().to<std::int64_t>());
  }
  return size;
}

const Family functions{
    {"conv2d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)", function | functional,
     [](const Invocation& a) { return convolve(a); }},
    {"batch_norm(input, running_mean, running_var, weight=None, bias=None, training=False, momentum=0.1, "
     "eps=1e-05, *, residual=None, relu=False)",
     functional, [](const Invocation& a) { return normalize_batch(a); }},
    {"max_pool2d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False, "
     "return_indices=False)",
     function | functional, [](const Invocation& a) { return pool_maxima(a); }},
    {"avg_pool2d(input, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad=True, "
     "divisor_override=None)",
     functional,
     [](const Invocation& a) {
       return avg_pool2d(a.input(), a.dims("kernel_size"),
                         {a.optional_dims("stride"), a.dims("padding"), a.flag("ceil_mode"),
                          a.flag("count_include_pad"), a.optional_integer("divisor_override")});
     }},
    {"adaptive_avg_pool2d(input, output_size)", functional,
     [](const Invocation& a) { return adaptive_avg_pool2d(a.input(), output_size(a)); }},
};

}  // namespace
}  // namespace kiln::repl
