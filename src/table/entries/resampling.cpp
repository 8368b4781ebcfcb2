// Resizing and sampling images.

#include "kiln/functional.h"
#include "table/entries/families.h"

namespace kiln::table {
namespace {

Tensor resize(const Args& a) {
  InterpolateOptions options{
      .size = a.optional_dims("size"), .scale_factor = a.reals("scale_factor"), .mode = a.text("mode")};
  if (a.has("align_corners")) options.align_corners = a.flag("align_corners");
  options.recompute_scale_factor = a.has("recompute_scale_factor") && a.flag("recompute_scale_factor");
  options.antialias = a.flag("antialias");
  return interpolate(a.input(), options);
}

constexpr Entry resampling_list[] = {
    {"interpolate(input, size=None, scale_factor=None, mode='nearest', align_corners=None, "
     "recompute_scale_factor=None, antialias=False)",
     functional, [](const Args& a) { return resize(a); },
     "input=float[n,2,3,4], size=(5,6), mode='bilinear'"},
};

}  // namespace

std::span<const Entry> resampling_entries() { return resampling_list; }

}  // namespace kiln::table
