#include "kiln/clip_grad.h"

#include <cmath>

#include "backends/capture_stream.h"
#include "core/promotion.h"
#include "core/tensor_impl.h"
#include "kiln/creation.h"
#include "nn/gradient_kernels.h"

namespace kiln::nn::utils {
namespace {

/// A negative one would turn the gradients round, or make them all alike.
void check_limit(OpName op, std::string_view name, double limit) {
  if (!(limit >= 0)) fail(op, "{} must be at least 0, got {}", name, limit);
}

Tensor checked_norm(OpName op, TensorList tensors, double norm_type, bool error_if_nonfinite,
                    Device fallback) {
  if (std::isnan(norm_type) || norm_type == 0)
    fail(op, "norm_type must be a number other than 0, or infinite, got {}", norm_type);
  if (error_if_nonfinite)
    backend::refuse_capture(op, "error_if_nonfinite reads the norm on the host; leave it off");
  if (tensors.empty()) return zeros({}, {.dtype = float32, .device = fallback});
  Tensor norm = total_norm_of(tensors, norm_type);
  if (error_if_nonfinite && !std::isfinite(norm.item<double>())) {
    fail(op,
         "the total norm of order {} is non-finite ({}); without error_if_nonfinite it is used all the same",
         norm_type, norm.item<double>());
  }
  return norm;
}

}  // namespace

Tensor clip_grad_norm_(TensorList parameters, double max_norm, double norm_type, bool error_if_nonfinite) {
  constexpr OpName op = "clip_grad_norm_";
  check_limit(op, "max_norm", max_norm);
  const std::vector<Tensor> gradients = gradients_of(op, parameters);
  Tensor norm = checked_norm(op, gradients, norm_type, error_if_nonfinite,
                             parameters.empty() ? default_device() : parameters[0].device());
  clip_by_norm(gradients, max_norm, norm);
  return norm;
}

void clip_grad_value_(TensorList parameters, double clip_value) {
  constexpr OpName op = "clip_grad_value_";
  check_limit(op, "clip_value", clip_value);
  clip_by_value(gradients_of(op, parameters), clip_value);
}

Tensor get_total_norm(TensorList tensors, double norm_type, bool error_if_nonfinite) {
  constexpr OpName op = "get_total_norm";
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i].defined()) fail(op, "tensor {} is undefined", i);
    if (!tensors[i].is_floating_point())
      fail(op, "tensor {} must be floating-point, got {}", i, tensors[i].dtype());
  }
  return checked_norm(op, tensors, norm_type, error_if_nonfinite, default_device());
}

void clip_grads_with_norm_(TensorList parameters, double max_norm, const Tensor& total_norm) {
  constexpr OpName op = "clip_grads_with_norm_";
  check_limit(op, "max_norm", max_norm);
  const TensorImpl& norm = impl(total_norm, op);
  if (norm.numel != 1 || !is_floating_point(norm.dtype))
    fail(op, "total_norm must be one floating-point element, got {} {}", norm.dtype, norm.shape);
  // A copy, in case the norm lies among the gradients that are about to change.
  clip_by_norm(
      gradients_of(op, parameters), max_norm,
      allocate(op, {}, compute_dtype(norm.dtype), norm.device).copy_(total_norm.detach().view(Dims{})));
}

}  // namespace kiln::nn::utils
