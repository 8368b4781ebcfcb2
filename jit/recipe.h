#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "jit/expr.h"

namespace kiln::jit {

/// The families of templates that every elementwise operation and reduction uses.
inline constexpr std::string_view map_family = "map";
inline constexpr std::string_view reduce_family = "reduce";

struct Input {
  Type type = Type::f32;
  /// No memory: the value is the element's offset, as an `i64`. It gives an expression its position.
  bool is_counter = false;
};

/// A tuple accumulator. `combine` must be associative and commutative, since the order of elements is not
/// fixed.
struct Reduction {
  Exprs identity;
  /// The accumulator of one element.
  Exprs map;
  /// In terms of `left_accumulator` and `right_accumulator`.
  Exprs combine;
};

/// What a kernel computes, whatever the device and the layout.
struct Recipe {
  /// "add(float32, float32) -> float32".
  std::string name;
  /// `map_family`, `reduce_family`, or the stem of a template of its own: templates/cpu/STEM.cpp and its CUDA
  /// twin.
  std::string family{map_family};
  std::vector<Input> inputs;
  std::vector<Type> numbers;
  std::vector<Type> tables;
  std::vector<Type> outputs;

  /// One for each output. After a reduction they are in terms of `left_accumulator`, and may also use the
  /// inputs that do not vary over the reduced dimensions.
  Exprs results;
  /// Writes to tables, in order.
  Exprs effects;
  std::optional<Reduction> reduction;

  /// `constexpr i64` definitions for a template of its own.
  std::vector<std::pair<std::string, std::int64_t>> constants;
  /// Source placed before the expressions, which can `call` what it defines.
  std::string snippet;
};

inline Expr input_value(const Recipe& recipe, std::size_t i) {
  return variable("in.x" + std::to_string(i), recipe.inputs.at(i).type);
}
inline Expr number_value(const Recipe& recipe, std::size_t i) {
  return variable("context.n" + std::to_string(i), recipe.numbers.at(i));
}
inline Table table_of(const Recipe& recipe, std::size_t i) {
  return {"context.t" + std::to_string(i), recipe.tables.at(i)};
}
inline Expr left_accumulator(std::size_t field, Type type) {
  return variable("a.v" + std::to_string(field), type);
}
inline Expr right_accumulator(std::size_t field, Type type) {
  return variable("b.v" + std::to_string(field), type);
}

}  // namespace kiln::jit
