#include "schedule/programs/builder.h"

#include <algorithm>

namespace kiln::test {

Slot Builder::add_slot(const Tensor& tensor) {
  program.geometries.push_back({tensor.dtype(), tensor.shape(), {tensor.stride(), tensor.storage_offset()}});
  trial_.push_back(tensor);
  return {static_cast<int>(trial_.size()) - 1};
}

Slot Builder::give(Given given) {
  const Tensor before = program.givens.empty() ? Tensor() : trial_[program.givens.back().slot.index];
  given.slot = add_slot(make_given(given, program.has_dense_givens, before));
  return program.givens.emplace_back(std::move(given)).slot;
}

Slot Builder::input(const Dims& shape, DType dtype, Range range) {
  return give({Given::Kind::input, random.array(shape, dtype, range), row_major(shape)});
}

Slot Builder::weight(const Dims& shape, Range range) {
  return give({Given::Kind::weight, random.array(shape, float32, range), row_major(shape), learns});
}

Slot Builder::call(const std::string& name, std::vector<Argument> arguments) {
  Instruction instruction{name, std::move(arguments), {}};
  instruction.result = add_slot(run_instruction(instruction, trial_));
  return program.instructions.emplace_back(std::move(instruction)).result;
}

Slot Builder::slice(Slot input, int dim, std::int64_t start, std::int64_t length, std::int64_t step) {
  return call(
      "slice",
      {{"input", input}, {"dim", dim}, {"start", start}, {"end", start + length * step}, {"step", step}});
}

Slot Builder::convolve(Slot images, std::int64_t channels, std::int64_t size, std::int64_t groups) {
  const std::int64_t depth = shape_of(images)[1] / groups;
  const double reach = 2.0 / static_cast<double>(size * std::max<std::int64_t>(depth / 2, 1));
  return call("conv2d", {{"input", images},
                         {"weight", weight({channels, depth, size, size}, {-reach, reach})},
                         {"bias", weight({channels})},
                         {"padding", size / 2},
                         {"groups", groups}});
}

Slot Builder::batch_norm(Slot images) {
  const Dims channels{shape_of(images)[1]};
  const auto statistic = [&](Range range) {
    return give({Given::Kind::weight, random.array(channels, float32, range), row_major(channels)});
  };
  return call("batch_norm", {{"input", images},
                             {"weight", weight(channels)},
                             {"bias", weight(channels)},
                             {"running_mean", statistic({-1, 1})},
                             {"running_var", statistic({0.5, 2})},
                             {"training", false},
                             {"momentum", 0.1},
                             {"eps", 1e-5},
                             {"cudnn_enabled", true}});
}

Model Builder::model(std::vector<Slot> outputs) {
  program.held = std::move(outputs);
  return load_as_model(program);
}

}  // namespace kiln::test
