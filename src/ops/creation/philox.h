#pragma once

// Random numbers in kernels. An element's bits are Philox of the seed, the operation's offset in the sequence
// and the element's row-major position, so neither the device, the layout nor the thread count changes them.

#include <vector>

#include "launch/call.h"

namespace kiln {
class Capture;
}

namespace kiln::ops {

/// One operation's place in the random sequence.
class Draw {
 public:
  /// How many arguments `add_to` gives.
  static constexpr int argument_count = 4;

  /// Advances the sequence.
  Draw(const Dims& shape, Device device, const std::optional<Generator>& generator = {});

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
  void take_place(Device device, const Generator& generator);

  Dims shape_;
  Dims positions_;
  /// Added to the offset in the kernel. It is in device memory, where a replayed launch can find a new value.
  Tensor base_;
  /// In a graph the seed is there too, in place of `seed_`.
  Tensor replayed_seed_;
  std::uint64_t seed_ = 0;
  std::uint64_t offset_ = 0;
};

/// While it lives, this thread's draws are added to a list, or are those of the list again. A draw that is
/// repeated advances no generator.
class DrawScope {
 public:
  DrawScope(std::vector<Draw>& draws, bool repeats);
  ~DrawScope();
  DrawScope(const DrawScope&) = delete;
  DrawScope& operator=(const DrawScope&) = delete;

  static bool is_repeating() { return repeating() != nullptr; }
  /// The draws that were asked for so far, of one that repeats.
  std::size_t count() const { return count_; }

 private:
  friend class Draw;

  /// This thread's innermost that repeats, or null.
  static DrawScope* repeating();

  std::vector<Draw>& draws_;
  bool repeats_;
  std::size_t count_ = 0;
  DrawScope* outer_;
  /// A capture that begins inside the scope has draws of its own.
  const Capture* capture_;
};

/// Before a replay: gives the capture's draws their places in their generators' sequences.
void start_draws(const Capture& capture);

/// One of the element's four random `i32` words. Where the loop cannot vectorise, they come sooner without
/// `in_vectors`.
jit::Expr random_word(const launch::RecipeBuilder& builder, int word, bool in_vectors = true);
/// Uniform on [0, 1), exact in the float dtype. An element has two independent ones, 0 and 1.
jit::Expr random_uniform(const launch::RecipeBuilder& builder, DType dtype, int which = 0);

}  // namespace kiln::ops
