// Convolutions, and the columns of sliding windows.

#include "kiln/convolution.h"
#include "kiln/autocast.h"
#include "table/entries/families.h"

namespace kiln::table {
namespace {

ConvPadding padding_of(const Args& a) {
  if (!a.value("padding").is(Kind::string)) return a.dims("padding");
  const std::string_view name = a.text("padding");
  if (name != "valid" && name != "same") a.refuse("padding", "numbers, 'valid' or 'same'");
  return name;
}

Tensor convolve(const Args& a, std::int64_t axes) {
  return (axes == 1   ? conv1d
          : axes == 2 ? conv2d
                      : conv3d)(a.input(), a.tensor("weight"), a.optional_tensor("bias"),
                                {a.dims("stride"), padding_of(a), a.dims("dilation"), a.integer("groups")});
}

Tensor convolve_transposed(const Args& a, std::int64_t axes) {
  return (axes == 1   ? conv_transpose1d
          : axes == 2 ? conv_transpose2d
                      : conv_transpose3d)(a.input(), a.tensor("weight"), a.optional_tensor("bias"),
                                          {a.dims("stride"), a.dims("padding"), a.dims("output_padding"),
                                           a.integer("groups"), a.dims("dilation")});
}

Tensor convolve_any(const Args& a) {
  // Of these operators, PyTorch's list for the CPU has only one.
  const AutocastGuard autocast(
      {.device_type = DeviceType::cpu,
       .enabled = a.name() == "_convolution" && is_autocast_enabled(DeviceType::cpu)});
  const std::int64_t axes = a.tensor("weight").dim() - 2;
  if (axes < 1 || axes > 3) a.refuse("weight", "a tensor of 3, 4 or 5 dimensions");
  return a.has("transposed") && a.flag("transposed") ? convolve_transposed(a, axes) : convolve(a, axes);
}

UnfoldOptions windows_of(const Args& a) { return {a.dims("dilation"), a.dims("padding"), a.dims("stride")}; }

Tensor to_columns(const Args& a) {
  return nn::functional::unfold(a.input(), a.dims("kernel_size"), windows_of(a));
}

Tensor from_columns(const Args& a) {
  return nn::functional::fold(a.input(), a.dims("output_size"), a.dims("kernel_size"), windows_of(a));
}

constexpr Entry convolution_list[] = {
    {"conv1d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)",
     function | functional | aten, [](const Args& a) { return convolve(a, 1); },
     "input=float[n,2,5], weight=float[3,2,3], bias=float[3]"},
    {"conv2d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)",
     function | functional | aten, [](const Args& a) { return convolve(a, 2); },
     "input=float[n,2,5,4], weight=float[3,2,3,3], bias=float[3]"},
    {"conv3d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)",
     function | functional | aten, [](const Args& a) { return convolve(a, 3); },
     "input=float[n,2,3,5,4], weight=float[3,2,2,3,2], bias=float[3]"},
    {"conv_transpose1d(input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, "
     "dilation=1)",
     function | functional | aten, [](const Args& a) { return convolve_transposed(a, 1); },
     "input=float[n,2,5], weight=float[2,3,3], bias=float[3], stride=2"},
    {"conv_transpose2d(input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, "
     "dilation=1)",
     function | functional | aten, [](const Args& a) { return convolve_transposed(a, 2); },
     "input=float[n,2,5,4], weight=float[2,3,3,3], bias=float[3], stride=2"},
    {"conv_transpose3d(input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, "
     "dilation=1)",
     function | functional | aten, [](const Args& a) { return convolve_transposed(a, 3); },
     "input=float[n,2,3,5,4], weight=float[2,3,2,3,2], bias=float[3], stride=2"},
    {"convolution(input, weight, bias, stride, padding, dilation, transposed, output_padding, groups)",
     function | aten, [](const Args& a) { return convolve_any(a); },
     "input=float[n,2,5,4], weight=float[2,2,3,3], bias=float[2], stride=(1,1), padding=(1,0), "
     "dilation=(1,1), transposed=False, output_padding=(0,0), groups=1"},
    {"_convolution(input, weight, bias, stride, padding, dilation, transposed, output_padding, groups, "
     "benchmark, deterministic, cudnn_enabled, allow_tf32=True)",
     aten, [](const Args& a) { return convolve_any(a); },
     "input=float[n,2,5,4], weight=float[2,2,3,3], bias=float[2], stride=(1,1), padding=(1,0), "
     "dilation=(1,1), transposed=True, output_padding=(0,0), groups=1, benchmark=False, deterministic=False, "
     "cudnn_enabled=True"},
    {"_convolution_mode(input, weight, bias, stride, padding, dilation, groups)", aten,
     [](const Args& a) { return convolve_any(a); },
     "input=float[n,2,5,4], weight=float[2,2,3,3], bias=float[2], stride=(1,1), padding='same', "
     "dilation=(1,1), groups=1"},
    {"unfold(input, kernel_size, dilation=1, padding=0, stride=1)", functional,
     [](const Args& a) { return to_columns(a); }, "input=float[n,2,4,3], kernel_size=2"},
    {"im2col(input, kernel_size, dilation, padding, stride)", aten,
     [](const Args& a) { return to_columns(a); },
     "input=float[n,2,4,3], kernel_size=2, dilation=1, padding=1, stride=2"},
    {"fold(input, output_size, kernel_size, dilation=1, padding=0, stride=1)", functional,
     [](const Args& a) { return from_columns(a); }, "input=float[n,8,6], output_size=(4,3), kernel_size=2"},
    {"col2im(input, output_size, kernel_size, dilation, padding, stride)", aten,
     [](const Args& a) { return from_columns(a); },
     "input=float[n,8,6], output_size=(4,3), kernel_size=2, dilation=1, padding=1, stride=2"},
};

}  // namespace

std::span<const Entry> convolution_entries() { return convolution_list; }

}  // namespace kiln::table
