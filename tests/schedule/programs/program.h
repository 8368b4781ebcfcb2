#pragma once

// A list of calls of the table of operations, which can be run eagerly, captured, or loaded as a model.

#include <kiln/table.h>

#include <optional>
#include <string>
#include <vector>

#include "support/testing.h"

namespace kiln::test {

/// One of a program's tensors.
struct Slot {
  int index = -1;
};

struct Argument {
  Argument(std::string parameter, Slot slot) : name(std::move(parameter)), slots{slot} {}
  Argument(std::string parameter, std::vector<Slot> list)
      : name(std::move(parameter)), slots(std::move(list)), is_list(true) {}
  Argument(std::string parameter, table::Value value)
      : name(std::move(parameter)), constant(std::move(value)) {}

  std::string name;
  std::vector<Slot> slots;
  bool is_list = false;
  table::Value constant;
};

struct Instruction {
  std::string name;
  std::vector<Argument> arguments;
  Slot result;
};

/// A tensor that is there before the program runs.
struct Given {
  enum class Kind : std::uint8_t {
    input,
    weight,
    /// Inputs that show the memory of the given before them: through its storage, or through another.
    alias,
    loan,
  };

  Kind kind = Kind::input;
  Array values{};
  Layout layout{};
  bool requires_grad = false;
  Slot slot{};
};

struct Geometry {
  DType dtype = float32;
  Dims shape;
  Layout layout;
};

struct Program {
  /// New tensors, one for each of `givens`.
  Tensors make_givens() const;
  /// The held tensors, and then the gradients.
  Tensors run(const Tensors& given) const;
  /// A line for each given and each instruction.
  std::string listing() const;

  std::vector<Given> givens;
  /// Otherwise they lie between guard bytes, with gaps if their layouts have any.
  bool has_dense_givens = true;
  std::vector<Instruction> instructions;
  std::vector<Slot> held;
  /// If set, half the sum of its squares is differentiated by each given that requires a gradient.
  std::optional<Slot> loss;
  /// For each slot.
  std::vector<Geometry> geometries;
};

/// `before` is the tensor of the given before it, if any.
Tensor make_given(const Given& given, bool is_dense, const Tensor& before);
Tensor run_instruction(const Instruction& instruction, const Tensors& slots);

/// Writes the program as `torch.export.save` would, and loads it. The weights are its parameters, named "v"
/// and their slots, the other givens its inputs, and the held tensors its outputs.
Model load_as_model(const Program& program);
/// Those of `make_givens` that the model takes.
Tensors make_inputs(const Program& program);

}  // namespace kiln::test
