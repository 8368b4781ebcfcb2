#pragma once

// Random numbers in kernels. An element's bits are Philox of the seed, the operation's offset in the sequence
// and the element's row-major position, so neither the device, the layout nor the thread count changes them.

#include "launch/call.h"

namespace kiln::ops {

/// One operation's place in the random sequence.
class Draw {
 public:
  /// How many arguments `add_to` gives.
  static constexpr int argument_count = 4;

  /// Advances the sequence.
  Draw(const Dims& shape, Device device);

  /// These must be the call's first arguments, and this must outlive its run.
  void add_to(launch::Call& call) const;

  /// For a template of its own: the seed and the offset, each as an int64 word in memory plus a number.
  struct Place {
    Tensor seed_word;
    Tensor offset_word;
    std::uint64_t seed;
    std::uint64_t offset;
  };
  Place place() const { return {replayed_seed_.defined() ? replayed_seed_ : base_, base_, seed_, offset_}; }

 private:
  Dims shape_;
  Dims positions_;
  /// Added to the offset in the kernel. It is in device memory, where a replayed launch can find a new value.
  Tensor base_;
  /// In a graph the seed is there too, in place of `seed_`.
  Tensor replayed_seed_;
  std::uint64_t seed_ = 0;
  std::uint64_t offset_ = 0;
};

/// Before a replay: writes the sequence's seed and offset to a graph's `state`, and advances it by `draws`.
void start_draws(const Tensor& state, std::uint64_t draws);

/// One of the element's four random `i32` words. Where the loop cannot vectorise, they come sooner without
/// `in_vectors`.
jit::Expr random_word(const launch::RecipeBuilder& builder, int word, bool in_vectors = true);
/// Uniform on [0, 1), exact in the float dtype. An element has two independent ones, 0 and 1.
jit::Expr random_uniform(const launch::RecipeBuilder& builder, DType dtype, int which = 0);

}  // namespace kiln::ops
