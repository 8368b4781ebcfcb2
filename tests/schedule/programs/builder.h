#pragma once

#include "schedule/programs/program.h"

namespace kiln::test {

/// Writes a program, and runs each instruction at once to learn its result's shape.
class Builder {
 public:
  explicit Builder(std::uint64_t seed = 1) : random(seed) {}

  Slot give(Given given);
  /// Row-major, with random values.
  Slot input(const Dims& shape, DType dtype = float32, Range range = {-2, 2});
  Slot weight(const Dims& shape, Range range = {-1, 1});

  /// Throws what the operation throws, and then leaves the program as it was.
  Slot call(const std::string& name, std::vector<Argument> arguments);
  Slot unary(const std::string& name, Slot input) { return call(name, {{"input", input}}); }
  template <class Other>
  Slot binary(const std::string& name, Slot input, const Other& other) {
    return call(name, {{"input", input}, {"other", other}});
  }
  Slot slice(Slot input, int dim, std::int64_t start, std::int64_t length, std::int64_t step = 1);
  Slot reshape(Slot input, const Dims& shape) {
    return call("reshape", {{"input", input}, {"shape", shape}});
  }
  Slot convert(Slot input, DType dtype) { return call("_to_copy", {{"input", input}, {"dtype", dtype}}); }
  /// With a new weight, and enough padding to keep the size.
  Slot convolve(Slot images, std::int64_t channels, std::int64_t size, std::int64_t groups = 1);
  /// By its running statistics, which are new weights.
  Slot batch_norm(Slot images);

  Dims shape_of(Slot slot) const { return trial_[slot.index].shape(); }
  bool tracks(Slot slot) const { return trial_[slot.index].requires_grad(); }
  /// The model whose outputs these are.
  Model model(std::vector<Slot> outputs);

  Random random;
  /// Whether new weights require gradients.
  bool learns = false;
  Program program;

 private:
  Slot add_slot(const Tensor& tensor);

  Tensors trial_;
};

}  // namespace kiln::test
