// Resizing and sampling images.

#include "kiln/grid_sample.h"
#include "ops/nn/interpolate.h"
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

Tensor upsample(const Args& a, OpName op, int axes, std::string_view mode) {
  InterpolateOptions options{
      .size = a.optional_dims("output_size"), .mode = mode, .antialias = op.ends_with("_aa")};
  if (a.has("align_corners")) options.align_corners = a.flag("align_corners");
  if (a.has("scale_factors")) {
    if (a.has("output_size")) a.refuse("scale_factors", "None when there is an output_size");
    options.scale_factor = a.reals("scale_factors");
  } else if (a.has("output_size")) {
    constexpr std::string_view names[] = {"scales_d", "scales_h", "scales_w"};
    for (int axis = 3 - axes; axis < 3; ++axis) {
      const std::string_view name = axes == 1 ? "scales" : names[axis];
      options.scale_factor.push_back(a.has(name) ? a.real(name) : 0);
    }
  }
  return ops::upsample(op, axes, a.input(), options);
}

bool aligns_corners(const Args& a) { return a.has("align_corners") && a.flag("align_corners"); }

Tensor sample_grid(const Args& a) {
  const auto numbered = [&](std::string_view name, std::initializer_list<std::string_view> choices) {
    const std::int64_t number = a.integer(name);
    if (number < 0 || number > 2) a.refuse(name, "0, 1 or 2");
    return choices.begin()[number];
  };
  return grid_sample(a.input(), a.tensor("grid"),
                     {numbered("interpolation_mode", {"bilinear", "nearest", "bicubic"}),
                      numbered("padding_mode", {"zeros", "border", "reflection"}), aligns_corners(a)});
}

Tensor make_grid(const Args& a) { return affine_grid(a.tensor("theta"), a.dims("size"), aligns_corners(a)); }

constexpr Entry resampling_list[] = {
    {"interpolate(input, size=None, scale_factor=None, mode='nearest', align_corners=None, "
     "recompute_scale_factor=None, antialias=False)",
     functional, [](const Args& a) { return resize(a); },
     "input=float[n,2,3,4], size=(5,6), mode='bilinear'"},
    {"grid_sample(input, grid, mode='bilinear', padding_mode='zeros', align_corners=None)", functional,
     [](const Args& a) {
       return grid_sample(a.input(), a.tensor("grid"),
                          {a.text("mode"), a.text("padding_mode"), aligns_corners(a)});
     },
     "input=float[n,2,3,4], grid=unit[n,2,3,2]"},
    {"grid_sampler(input, grid, interpolation_mode, padding_mode, align_corners)", function | aten,
     [](const Args& a) { return sample_grid(a); },
     "input=float[n,2,5,4], grid=unit[n,3,3,2], interpolation_mode=0, padding_mode=1, align_corners=True"},
    {"grid_sampler_2d(input, grid, interpolation_mode, padding_mode, align_corners)", function | aten,
     [](const Args& a) { return sample_grid(a); },
     "input=float[n,2,5,4], grid=unit[n,3,3,2], interpolation_mode=0, padding_mode=0, align_corners=True"},
    {"grid_sampler_3d(input, grid, interpolation_mode, padding_mode, align_corners)", function | aten,
     [](const Args& a) { return sample_grid(a); },
     "input=float[n,2,3,5,4], grid=unit[n,2,3,2,3], interpolation_mode=0, padding_mode=0, "
     "align_corners=True"},
    {"affine_grid(theta, size, align_corners=None)", functional, [](const Args& a) { return make_grid(a); },
     "theta=float[2,2,3], size=(2,1,3,4)"},
    {"affine_grid_generator(theta, size, align_corners)", function | aten,
     [](const Args& a) { return make_grid(a); }, "theta=float[2,3,4], size=(2,1,2,3,4), align_corners=True"},

    // Each of these has a form with a scale for each axis, and one with a list of them.
    {"upsample_nearest1d(input, output_size: sequence, scales=None)", aten,
     [](const Args& a) { return upsample(a, "upsample_nearest1d", 1, "nearest"); },
     "input=float[n,2,5], output_size=(7,)"},
    {"upsample_nearest1d(input, output_size, scale_factors)", aten,
     [](const Args& a) { return upsample(a, "upsample_nearest1d", 1, "nearest"); },
     "input=float[n,2,5], output_size=None, scale_factors=(1.5,)"},
    {"upsample_nearest2d(input, output_size: sequence, scales_h=None, scales_w=None)", aten,
     [](const Args& a) { return upsample(a, "upsample_nearest2d", 2, "nearest"); },
     "input=float[n,2,5,4], output_size=(3,7)"},
    {"upsample_nearest2d(input, output_size, scale_factors)", aten,
     [](const Args& a) { return upsample(a, "upsample_nearest2d", 2, "nearest"); },
     "input=float[n,2,5,4], output_size=None, scale_factors=(1.5,0.5)"},
    {"upsample_nearest3d(input, output_size: sequence, scales_d=None, scales_h=None, scales_w=None)", aten,
     [](const Args& a) { return upsample(a, "upsample_nearest3d", 3, "nearest"); },
     "input=float[n,2,3,5,4], output_size=(2,3,7)"},
    {"upsample_nearest3d(input, output_size, scale_factors)", aten,
     [](const Args& a) { return upsample(a, "upsample_nearest3d", 3, "nearest"); },
     "input=float[n,2,3,5,4], output_size=None, scale_factors=(2.0,1.5,0.5)"},
    {"_upsample_nearest_exact1d(input, output_size: sequence, scales=None)", aten,
     [](const Args& a) { return upsample(a, "_upsample_nearest_exact1d", 1, "nearest-exact"); },
     "input=float[n,2,5], output_size=(7,)"},
    {"_upsample_nearest_exact1d(input, output_size, scale_factors)", aten,
     [](const Args& a) { return upsample(a, "_upsample_nearest_exact1d", 1, "nearest-exact"); },
     "input=float[n,2,5], output_size=None, scale_factors=(1.5,)"},
    {"_upsample_nearest_exact2d(input, output_size: sequence, scales_h=None, scales_w=None)", aten,
     [](const Args& a) { return upsample(a, "_upsample_nearest_exact2d", 2, "nearest-exact"); },
     "input=float[n,2,5,4], output_size=(3,7)"},
    {"_upsample_nearest_exact2d(input, output_size, scale_factors)", aten,
     [](const Args& a) { return upsample(a, "_upsample_nearest_exact2d", 2, "nearest-exact"); },
     "input=float[n,2,5,4], output_size=None, scale_factors=(1.5,0.5)"},
    {"_upsample_nearest_exact3d(input, output_size: sequence, scales_d=None, scales_h=None, scales_w=None)",
     aten, [](const Args& a) { return upsample(a, "_upsample_nearest_exact3d", 3, "nearest-exact"); },
     "input=float[n,2,3,5,4], output_size=(2,3,7)"},
    {"_upsample_nearest_exact3d(input, output_size, scale_factors)", aten,
     [](const Args& a) { return upsample(a, "_upsample_nearest_exact3d", 3, "nearest-exact"); },
     "input=float[n,2,3,5,4], output_size=None, scale_factors=(2.0,1.5,0.5)"},
    {"upsample_linear1d(input, output_size: sequence, align_corners, scales=None)", aten,
     [](const Args& a) { return upsample(a, "upsample_linear1d", 1, "linear"); },
     "input=float[n,2,5], output_size=(7,), align_corners=False"},
    {"upsample_linear1d(input, output_size, align_corners, scale_factors)", aten,
     [](const Args& a) { return upsample(a, "upsample_linear1d", 1, "linear"); },
     "input=float[n,2,5], output_size=None, align_corners=False, scale_factors=(1.5,)"},
    {"upsample_bilinear2d(input, output_size: sequence, align_corners, scales_h=None, scales_w=None)", aten,
     [](const Args& a) { return upsample(a, "upsample_bilinear2d", 2, "bilinear"); },
     "input=float[n,2,5,4], output_size=(3,7), align_corners=False"},
    {"upsample_bilinear2d(input, output_size, align_corners, scale_factors)", aten,
     [](const Args& a) { return upsample(a, "upsample_bilinear2d", 2, "bilinear"); },
     "input=float[n,2,5,4], output_size=None, align_corners=False, scale_factors=(1.5,0.5)"},
    {"upsample_trilinear3d(input, output_size: sequence, align_corners, scales_d=None, scales_h=None, "
     "scales_w=None)",
     aten, [](const Args& a) { return upsample(a, "upsample_trilinear3d", 3, "trilinear"); },
     "input=float[n,2,3,5,4], output_size=(2,3,7), align_corners=False"},
    {"upsample_trilinear3d(input, output_size, align_corners, scale_factors)", aten,
     [](const Args& a) { return upsample(a, "upsample_trilinear3d", 3, "trilinear"); },
     "input=float[n,2,3,5,4], output_size=None, align_corners=False, scale_factors=(2.0,1.5,0.5)"},
    {"upsample_bicubic2d(input, output_size: sequence, align_corners, scales_h=None, scales_w=None)", aten,
     [](const Args& a) { return upsample(a, "upsample_bicubic2d", 2, "bicubic"); },
     "input=float[n,2,5,4], output_size=(3,7), align_corners=False"},
    {"upsample_bicubic2d(input, output_size, align_corners, scale_factors)", aten,
     [](const Args& a) { return upsample(a, "upsample_bicubic2d", 2, "bicubic"); },
     "input=float[n,2,5,4], output_size=None, align_corners=False, scale_factors=(1.5,0.5)"},
    {"_upsample_bilinear2d_aa(input, output_size: sequence, align_corners, scales_h=None, scales_w=None)",
     aten, [](const Args& a) { return upsample(a, "_upsample_bilinear2d_aa", 2, "bilinear"); },
     "input=float[n,2,5,4], output_size=(3,7), align_corners=False"},
    {"_upsample_bilinear2d_aa(input, output_size, align_corners, scale_factors)", aten,
     [](const Args& a) { return upsample(a, "_upsample_bilinear2d_aa", 2, "bilinear"); },
     "input=float[n,2,5,4], output_size=None, align_corners=False, scale_factors=(1.5,0.5)"},
    {"_upsample_bicubic2d_aa(input, output_size: sequence, align_corners, scales_h=None, scales_w=None)",
     aten, [](const Args& a) { return upsample(a, "_upsample_bicubic2d_aa", 2, "bicubic"); },
     "input=float[n,2,5,4], output_size=(3,7), align_corners=False"},
    {"_upsample_bicubic2d_aa(input, output_size, align_corners, scale_factors)", aten,
     [](const Args& a) { return upsample(a, "_upsample_bicubic2d_aa", 2, "bicubic"); },
     "input=float[n,2,5,4], output_size=None, align_corners=False, scale_factors=(1.5,0.5)"},
    {"_upsample_lanczos2d_aa(input, output_size: sequence, align_corners, scales_h=None, scales_w=None)",
     aten, [](const Args& a) { return upsample(a, "_upsample_lanczos2d_aa", 2, "lanczos"); },
     "input=float[n,2,5,4], output_size=(3,7), align_corners=False"},
    {"_upsample_lanczos2d_aa(input, output_size, align_corners, scale_factors)", aten,
     [](const Args& a) { return upsample(a, "_upsample_lanczos2d_aa", 2, "lanczos"); },
     "input=float[n,2,5,4], output_size=None, align_corners=False, scale_factors=(1.5,0.5)"},
};

}  // namespace

std::span<const Entry> resampling_entries() { return resampling_list; }

}  // namespace kiln::table
