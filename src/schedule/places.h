#pragma once

// The geometry of operands: which touch the same memory, and how a reader's positions find a writer's.

#include "schedule/plan.h"

namespace kiln::schedule {

/// Whether they are the same elements at the same positions.
bool same_elements(const Place& a, const Place& b);
bool overlap(const Place& a, const Place& b);
/// Whether no two positions are one element. Some tangled layouts are taken to repeat although they do not.
bool never_repeats(const Place& place);
/// The elements that it touches, if it repeats them only by strides of 0.
std::int64_t element_count(const Place& place);
/// Whether it is all of its buffer.
bool covers(const Place& place, const Buffer& buffer);
/// Whether a step along the last dimension that is longer than 1 is one element.
bool has_dense_rows(const Place& place);

/// For each position of a reader, the position of a writer that has the same element. The reader's dimensions
/// are split where one of them runs over several of the writer's, as after a reshape.
class Mapping {
 public:
  /// Nothing unless `written` has every element of `read`, in a way that strides can express for each of
  /// `carried`, which have the shape of `written`.
  static std::optional<Mapping> find(const Place& written, std::span<const Place* const> carried,
                                     const Place& read);
  /// The same with each moving operand of the loop carried.
  static std::optional<Mapping> find(const Place& written, const Loop& loop, const Place& read);

  bool splits() const { return splits_; }

  /// An operand of the writer, over the reader's positions.
  Place carry(const Place& place) const;
  Loop carry(const Loop& loop) const;
  /// Splits the dimensions of the reader's loop.
  void split(Loop& loop) const;

 private:
  /// One of the reader's dimensions, or a piece of it.
  struct Piece {
    /// The reader's dimension, and how many steps along that make one along this.
    int dim;
    std::int64_t steps;
    /// The same for the writer; no steps where the reader repeats an element.
    int written_dim;
    std::int64_t written_steps;
  };

  Dims shape_;
  Piece pieces_[max_rank];
  /// The reader's first position, along each of the writer's dimensions.
  Dims start_;
  bool splits_ = false;
};

/// Calls `visit` with each argument and output.
template <class SomeLoop, class Visit>
void for_each_operand(SomeLoop& loop, const Visit& visit) {
  for (auto& place : loop.arguments) visit(place);
  for (auto& place : loop.outputs) visit(place);
}

}  // namespace kiln::schedule
