#pragma once

// A fused function as data: operations by name, with no dtype until it is called.

#include <bit>
#include <span>
#include <string>
#include <vector>

#include "ops/elementwise/elementwise.h"

namespace kiln::ops::fusion {

inline constexpr OpName fuse_op = "fuse";

/// Keeps the recursive destruction of symbols and expressions well within a thread's stack.
inline constexpr int max_depth = 1000;

/// The tensors and numbers of one graph.
inline constexpr int max_kernel_arguments = 30;

/// A bit for each of a graph's arguments, or for each of its results.
using Mask = std::int32_t;
constexpr Mask bit(std::size_t i) { return Mask{1} << i; }
constexpr bool has_bit(Mask mask, std::size_t i) { return (mask & bit(i)) != 0; }
constexpr int count_of(Mask mask) { return std::popcount(static_cast<std::uint32_t>(mask)); }

struct Step {
  /// `largest` is a number: the largest finite value of its operand's dtype, or 0 if that is not a float.
  /// `widen` makes float32 of a half type, and passes on any other.
  enum class Kind : std::uint8_t { argument, constant, operation, cast, detach, largest, widen };

  Kind kind = Kind::argument;
  Scalar constant{};
  const Elementwise* operation = nullptr;
  /// A cast's. For an argument, a half type says that the tensor is float32 but promotes as that type: it
  /// holds what an earlier kernel computed, unrounded.
  DType dtype = float32;
  /// Earlier steps.
  std::vector<int> operands{};
};

/// `Step::dtype` for an argument that holds a stored value of this dtype.
constexpr DType held_for(DType dtype) { return compute_dtype(dtype) == dtype ? float32 : dtype; }

enum class Closing : std::uint8_t { none, sum, mean, amax, amin };

/// The dimensions of a closing reduction. They are launch arguments, not a part of the graph.
struct ClosingDims {
  Dims dims;
  bool keepdim = false;

  friend bool operator==(const ClosingDims&, const ClosingDims&) = default;
};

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
  /// Whether a result is an amax or an amin.
  bool finds_extremes() const;
};

/// A reduction, and elementwise work whose last arguments are those of its results that `totals` names.
struct JoinedGraphs {
  Graph reduction;
  Graph sequel;
  std::vector<int> totals;
};

struct Excerpt {
  Graph graph;
  /// The steps that became its arguments, in order.
  std::vector<int> arguments;
};

/// The graph of just those results. Argument steps may be anywhere among `steps`. Manifests store the
/// outcome, so its order is fixed: depth first from each result in turn.
Excerpt excerpt(const std::vector<Step>& steps, std::span<const Result> results);

/// "in; in; 0.5; mul 2 0; add 3 1; to.float16 4; return.sum 5": steps count from 0. Manifests store this.
std::string to_text(const Graph& graph);
/// Refuses anything but a well-formed graph of listed operations.
Graph parse_graph(std::string_view text);
/// "REDUCTION | SEQUEL | 1 0".
std::string to_text(const JoinedGraphs& graphs);
JoinedGraphs parse_joined(std::string_view text);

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
