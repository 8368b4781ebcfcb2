#include "kiln/layers/padding.h"

#include "kiln/indexing.h"
#include "nn/layers/shared.h"

namespace kiln::nn {

[[gnu::cold]] PadNd::PadNd(const char* name, int axes, Mode mode, const Dims& padding, Scalar value)
    : mode_(mode),
      padding_(padding.size() == 1 ? Dims::filled(2 * axes, padding[0]) : padding),
      value_(value) {
  if (padding_.size() != 2 * axes) fail(name, "padding must be one number or {}, got {}", 2 * axes, padding);
}

Tensor PadNd::forward(const Tensor& input) const {
  if (mode_ == Mode::zeros || mode_ == Mode::constant) return pad(input, padding_, "constant", value_);
  return pad(input, padding_,
             mode_ == Mode::reflect     ? "reflect"
             : mode_ == Mode::replicate ? "replicate"
                                        : "circular");
}

[[gnu::cold]] std::string PadNd::extra_repr() const {
  if (mode_ != Mode::constant) return python_tuple(padding_);
  return fmt::format("padding={}, value={}", python_tuple(padding_), kiln::to_string(value_));
}

}  // namespace kiln::nn
