// Convolutions.

#include "kiln/convolution.h"
#include "table/entries/families.h"

namespace kiln::table {
namespace {

Tensor convolve(const Args& a) {
  const bool is_named = a.value("padding").is(Kind::string);
  return conv2d(a.input(), a.tensor("weight"), a.optional_tensor("bias"),
                {.stride = a.dims("stride"),
                 .padding = is_named ? ConvPadding(std::string_view(a.text("padding")))
                                     : ConvPadding(a.dims("padding")),
                 .dilation = a.dims("dilation"),
                 .groups = a.integer("groups")});
}

constexpr Entry convolution_list[] = {
    {"conv2d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)", function | functional,
     [](const Args& a) { return convolve(a); }, "input=float[n,2,5,5], weight=float[3,2,3,3], bias=float[3]"},
};

}  // namespace

std::span<const Entry> convolution_entries() { return convolution_list; }

}  // namespace kiln::table
