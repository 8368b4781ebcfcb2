#pragma once

// Note [Skeletons]: compiling is nearly all that a random program costs, so many programs share a skeleton,
// which chooses the operations, their dtypes and which results they read. The program's own generator,
// `random`, chooses what needs few new kernels: sizes, layouts, views, aliases, numbers and what is held.

#include "schedule/programs/builder.h"

namespace kiln::test {

/// A random program while it is written.
class Draft : public Builder {
 public:
  using Builder::Builder;

  /// One of the values, most often the newest.
  Slot pick();
  /// Adds a float32 result to those that later operations may read or write.
  Slot offer(Slot value) { return values.emplace_back(value); }
  /// For one that a pass can remove only if nothing else needs it.
  Slot offer_now_and_then(Slot value) { return !is_short && skeleton.chance(0.3) ? offer(value) : value; }

  /// The tensor itself or some view of it.
  Slot some_view(Slot slot);
  /// As much of it as broadcasts to the shape: a view, unless it has to be reshaped or has no elements.
  Slot fitted(Slot slot, const Dims& shape);
  /// Its elements in so many dimensions. An empty tensor is replaced, unless only its first size is 0.
  Slot with_rank(Slot slot, int rank);
  int some_dim(Slot slot) { return static_cast<int>(random.integer(0, shape_of(slot).size() - 1)); }

  /// Leaves out a write that kiln refuses, as to an expanded tensor or to a leaf.
  void write(const std::string& name, std::vector<Argument> arguments);

  /// Its draws must not depend on `random`.
  Random skeleton{0};
  bool is_short = false;
  std::vector<Slot> values;
  /// Inputs that an operation uses as indices.
  std::vector<Slot> indices;
};

using Fragment = void (*)(Draft& draft);

/// Sums, products and copies of float32, whose joined kernels are few.
std::span<const Fragment> plain_fragments();
/// Each brings in an operation or a dtype that some pass works on.
std::span<const Fragment> rich_fragments();

struct ProgramChoice {
  std::uint64_t seed;
  int skeleton;
  int number;
};

struct RandomProgram : Program {
  bool is_for_model = false;
  /// Whether an index is out of range.
  bool has_fault = false;
};

/// The first skeletons are one rich fragment each and little else. Later ones are longer.
RandomProgram random_program(const ProgramChoice& choice);

}  // namespace kiln::test
