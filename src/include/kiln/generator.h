#pragma once

// Sequences of random numbers. See docs/random.md.

#include <cstdint>

#include "kiln/api.h"

namespace kiln {

class NamedTensors;
struct RandomSequence;

/// A position in a random sequence. Each random operation adds one to the offset.
struct RngState {
  std::uint64_t seed = 0;
  std::uint64_t offset = 0;
};

/// A shared handle to a random sequence, for the `generator` option of random operations. It serves every
/// device, and threads may share it.
///
///     const kiln::Generator noise = kiln::Generator().manual_seed(42);
///     kiln::Tensor x = kiln::randn({3}, {.generator = noise});
class KILN_API Generator {
 public:
  /// A sequence of its own, with the same seed in every run.
  Generator();
  Generator(const Generator& other) noexcept;
  Generator& operator=(const Generator& other) noexcept;
  // Constant, so that the options that may hold one can be.
  constexpr ~Generator() {
    if (sequence_ != nullptr) release();
  }

  /// Restarts the sequence, and returns this generator.
  Generator manual_seed(std::uint64_t seed) const;
  /// Restarts it from a seed that differs from run to run, and returns that.
  std::uint64_t seed() const;
  std::uint64_t initial_seed() const { return get_state().seed; }

  RngState get_state() const;
  void set_state(RngState state) const;
  /// Another generator, which goes on from this one's position by itself.
  Generator clone_state() const;
  /// The position, in the form that checkpoints hold.
  NamedTensors state_dict() const;
  void load_state_dict(const NamedTensors& state) const;

  /// Whether both handles are to one sequence.
  bool is_same(const Generator& other) const { return sequence_ == other.sequence_; }

 private:
  friend struct RandomSequence;

  /// Takes over one reference.
  constexpr explicit Generator(RandomSequence* sequence) : sequence_(sequence) {}
  void release() noexcept;

  RandomSequence* sequence_;
};

/// The process's sequence, which an operation uses unless it is given another. Until it is seeded, its seed
/// differs from run to run.
KILN_API const Generator& default_generator();

// The default generator's methods.
KILN_API void manual_seed(std::uint64_t seed);
KILN_API RngState get_rng_state();
KILN_API void set_rng_state(RngState state);

}  // namespace kiln
