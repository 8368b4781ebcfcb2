#pragma once

// A reduction and the elementwise work on its results, as one kernel.

#include "ops/fusion/program.h"
#include "ops/fusion/recipes.h"

namespace kiln::ops::fusion {

/// Get it from `interned`.
class Joined {
 public:
  /// "REDUCTION | SEQUEL | 1 0": two graphs, and which results of the first are the last arguments of the
  /// second.
  explicit Joined(std::string_view text);
  Joined(const Joined&) = delete;
  Joined& operator=(const Joined&) = delete;

  const launch::Definition& definition() const { return definition_; }

 private:
  std::string text_;
  std::string digest_;
  JoinedGraphs graphs_;
  launch::Definition definition_;
};

/// How a plan would join a reduction to a later stage, its sequel.
struct Join {
  const Program* sequel;
  /// The reduction's results that are the sequel's last arguments. Its others are the function's own inputs.
  std::vector<int> totals;
  /// The reduction's results that are needed elsewhere too.
  Mask kept;
  Mask sequel_wide;
  /// By the two programs as they are for the dtypes of a call.
  GrowingMap<std::pair<const Program*, const Program*>, const Joined*> kernels{};

  struct Results {
    /// The kept results, and then the sequel's.
    std::vector<Tensor> tensors;
    const Typing* sequel;
  };

  /// Nothing if the shapes or devices call for two kernels. `first` is the reduction as it is for these
  /// arguments, and `request` is its, with the place of all the outputs. It records no gradient.
  std::optional<Results> try_run(const Program& first, List<Operand> arguments, const Request& request,
                                 List<Operand> others) const;
};

}  // namespace kiln::ops::fusion
