#include "kiln/layers/dropout.h"

#include "kiln/activations.h"
#include "nn/layers/shared.h"
#include "ops/nn/checks.h"

namespace kiln::nn {

[[gnu::cold]] DropoutNd::DropoutNd(const char* name, int axes, double p, bool inplace)
    : name_(name), axes_(axes), p_(p), inplace_(inplace) {
  ops::check_fraction(name, "p", p);
}

Tensor DropoutNd::forward(const Tensor& input) const {
  if (axes_ == 0) return dropout(input, p_, is_training(), inplace_);
  const int rank = impl(input, name_).rank();
  if (rank == axes_ + 2 || (axes_ == 2 && (rank == 2 || rank == 3)))
    return feature_dropout(input, p_, is_training(), inplace_);
  if (rank != axes_ + 1)
    fail(name_, "expected an input of shape [N, C, {}], got {}", ops::axis_names(axes_), input.shape());
  const Tensor dropped = feature_dropout(input.unsqueeze(0), p_, is_training(), inplace_);
  return inplace_ ? input : dropped.squeeze(0);
}

[[gnu::cold]] std::string DropoutNd::extra_repr() const {
  return fmt::format("p={}, inplace={}", python_float(p_), python_bool(inplace_));
}

}  // namespace kiln::nn
