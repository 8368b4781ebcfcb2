#pragma once

#include <array>

#include "ops/fusion/extent.h"
#include "ops/fusion/growing_map.h"

namespace kiln::ops::fusion {

/// What the types of a program's arguments decide.
struct Typing {
  std::vector<OperandType> arguments{};
  Mask tensors = 0;
  Mask zero_dim = 0;
  std::vector<DType> results{};
  std::vector<StepType> steps{};
  /// The steps whose checks depend on the numbers in a call.
  std::vector<int> checked_at_each_call{};
  /// Whether a result leaves a tensor out, and so may be smaller than the others.
  bool is_uneven = false;

  /// The dtype of a result's tensor. See `Request::wide`.
  DType stored(std::size_t result, Mask wide) const {
    return has_bit(wide, result) ? compute_dtype(results[result]) : results[result];
  }
};

struct Request {
  const ClosingDims& closing;
  /// The results that a later kernel reads. A half type's are stored as float32, so nothing is rounded on the
  /// way.
  Mask wide = 0;
  /// Whether the fused function's call records gradients.
  bool tracks = false;
  /// Used only if one kernel writes all the results.
  const Place* place = nullptr;
};

/// A graph that runs as one kernel, or as one for each result where their shapes differ. Get it from
/// `interned`.
class Program {
 public:
  /// One result alone.
  struct Slice {
    const Program* program;
    /// Those of the whole program's arguments that it takes, in order.
    std::vector<int> arguments;
    /// The values before an amax or amin.
    const Program* unreduced;
  };

  explicit Program(std::string_view text);

  const std::string& text() const { return text_; }
  const Graph& graph() const { return graph_; }
  const launch::Definition& forward() const { return forward_; }
  const launch::Definition& backward() const { return backward_; }
  const launch::Definition& summing_backward() const { return summing_backward_; }
  /// The arguments on which a result depends.
  Mask used_by(std::size_t result) const { return used_[result]; }
  const std::vector<Slice>& slices() const;

  const Typing& typing(std::span<const OperandType> arguments) const;
  const Typing& typing_of(List<Operand> arguments) const;
  /// The same program for float32 arguments that stand for these half types. Other entries are float32.
  const Program& holding(std::span<const DType> dtypes) const;

  /// Whether the results do, before any reduction.
  bool have_one_shape(const Typing& typing, List<Operand> arguments) const;
  std::vector<Tensor> run(List<Operand> arguments, const Request& request) const;
  /// For a graph of numbers alone: its result, worked out on the host.
  Scalar number(List<Operand> arguments) const;

 private:
  /// A byte for each argument.
  using Key = std::array<std::uint8_t, max_kernel_arguments>;

  Typing make_typing(std::span<const OperandType> arguments) const;
  std::vector<Tensor> run_slices(List<Operand> arguments, const Request& request) const;

  std::string text_;
  std::string digest_;
  std::string summing_part_;
  Graph graph_;
  std::vector<Mask> used_;
  launch::Definition forward_;
  launch::Definition backward_;
  launch::Definition summing_backward_;
  GrowingMap<Key, Typing> typings_;
  GrowingMap<Key, const Program*> holders_;
  /// Made at first use, since `interned` cannot be called from a constructor.
  GrowingMap<bool, std::vector<Slice>> slices_;
};

template <class T>
std::vector<T> select(std::span<const T> all, const std::vector<int>& indices) {
  std::vector<T> selected;
  selected.reserve(indices.size());
  for (const int index : indices) selected.push_back(all[index]);
  return selected;
}

/// The mask's bits at those indices.
inline Mask select_bits(Mask all, const std::vector<int>& indices) {
  Mask selected = 0;
  for (std::size_t i = 0; i < indices.size(); ++i) selected |= has_bit(all, indices[i]) ? bit(i) : 0;
  return selected;
}

}  // namespace kiln::ops::fusion
