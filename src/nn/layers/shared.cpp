#include "nn/layers/shared.h"

#include <cmath>

#include "io/input.h"
#include "kiln/creation.h"
#include "ops/nn/checks.h"

namespace kiln::nn {

std::int64_t checked_size(OpName op, std::string_view name, std::int64_t size) {
  if (size < 0) fail(op, "{} must not be negative, got {}", name, size);
  return size;
}

std::int64_t checked_positive(OpName op, std::string_view name, std::int64_t size) {
  if (size < 1) fail(op, "{} must be positive, got {}", name, size);
  return size;
}

Dims checked_axes(OpName op, std::string_view name, const Dims& sizes, int axes, std::int64_t least) {
  return ops::for_each_axis(op, name, sizes, axes, least);
}

std::string_view checked_choice(OpName op, std::string_view name, std::string_view value,
                                std::initializer_list<const char*> choices) {
  std::string list;
  for (const char* const& choice : choices) {
    if (value == choice) return choice;
    list += fmt::format("{}'{}'", list.empty() ? "" : &choice + 1 == choices.end() ? " or " : ", ", choice);
  }
  fail(op, "{} must be {}, got {}", name, list, io::excerpt(value));
}

Tensor uniform_for_fan_in(const Dims& shape, std::int64_t fan_in) {
  const double bound = fan_in > 0 ? 1 / std::sqrt(static_cast<double>(fan_in)) : 0;
  return empty(shape).uniform_(-bound, bound).requires_grad_();
}

Tensor ones_if(bool is_wanted, const Dims& shape) {
  return is_wanted ? ones(shape).requires_grad_() : Tensor();
}

Tensor zeros_if(bool is_wanted, const Dims& shape) {
  return is_wanted ? zeros(shape).requires_grad_() : Tensor();
}

[[gnu::cold]] std::string python_float(std::optional<double> value) {
  return value ? kiln::to_string(Scalar(*value)) : "None";
}

[[gnu::cold]] std::string python_tuple(const Dims& values) {
  const std::string list = kiln::to_string(values);
  return fmt::format("({}{})", list.substr(1, list.size() - 2), values.size() == 1 ? "," : "");
}

[[gnu::cold]] std::string python_size(const Dims& values) {
  return values.size() == 1 ? fmt::format("{}", values[0]) : python_tuple(values);
}

}  // namespace kiln::nn
