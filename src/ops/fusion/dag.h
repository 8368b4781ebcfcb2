#pragma once

// A fused function as data: operations by name, with no dtype until it is called.

#include <string>
#include <vector>

#include "ops/elementwise/elementwise.h"

namespace kiln::ops::fusion {

inline constexpr OpName fuse_op = "fuse";

/// Keeps the recursive destruction of symbols and expressions well within a thread's stack.
inline constexpr int max_depth = 1000;

struct Step {
  /// `largest` is a number: the largest finite value of its operand's dtype, or 0 if that is not a float.
  enum class Kind : std::uint8_t { argument, constant, operation, cast, detach, largest };

  Kind kind = Kind::argument;
  Scalar constant{};
  const Elementwise* operation = nullptr;
  DType dtype = float32;
  /// Earlier steps.
  std::vector<int> operands{};
};

enum class Closing : std::uint8_t { none, sum, mean, amax, amin };

struct Result {
  int step = 0;
  /// Either every result has one or none has.
  Closing closing = Closing::none;
};

struct Graph {
  /// The arguments are the first steps.
  int arity = 0;
  std::vector<Step> steps;
  std::vector<Result> results;

  bool reduces() const { return results.front().closing != Closing::none; }
};

/// "in; in; 0.5; mul 2 0; add 3 1; to.float16 4; return.sum 5": steps count from 0. Manifests store this.
std::string to_text(const Graph& graph);
/// Refuses anything but a well-formed graph of listed operations.
Graph parse_graph(std::string_view text);

/// The dtype and standing of each step, as the eager operations would give them.
struct StepType {
  OperandType type;
  /// What an operation computes in.
  DType promoted = float32;
};

/// The value of a `largest` step.
double largest_of(const Step& step, const std::vector<StepType>& types);

std::vector<StepType> infer_types(const Graph& graph, std::span<const OperandType> arguments);

}  // namespace kiln::ops::fusion
