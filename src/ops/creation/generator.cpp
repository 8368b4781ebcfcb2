#include "ops/creation/generator.h"

#include <random>

#include "backends/capture_stream.h"
#include "ops/creation/philox.h"

namespace kiln {
namespace {

/// That of a new `torch.Generator`.
constexpr std::uint64_t unseeded = 67280421310721;

std::uint64_t seed_from_entropy() {
  std::random_device entropy;
  return std::uint64_t{entropy()} << 32 | entropy();
}

}  // namespace

RngState RandomSequence::advance(const Generator& generator, std::uint64_t count) {
  RandomSequence& sequence = *generator.sequence_;
  const std::lock_guard lock(sequence.mutex);
  const RngState first = sequence.state;
  sequence.state.offset += count;
  return first;
}

Generator::Generator() : Generator(RandomSequence::make({.seed = unseeded})) {
  backend::refuse_capture("Generator", "a replay would not start it afresh; make it before the capture");
}

Generator::Generator(const Generator& other) noexcept : sequence_(other.sequence_) {
  ++sequence_->references;
}

Generator& Generator::operator=(const Generator& other) noexcept {
  if (this == &other) return *this;
  ++other.sequence_->references;
  release();
  sequence_ = other.sequence_;
  return *this;
}

void Generator::release() noexcept {
  if (--sequence_->references == 0) delete sequence_;
}

Generator Generator::manual_seed(std::uint64_t seed) const {
  set_state({.seed = seed});
  return *this;
}

std::uint64_t Generator::seed() const {
  const std::uint64_t fresh = seed_from_entropy();
  set_state({.seed = fresh});
  return fresh;
}

RngState Generator::get_state() const { return RandomSequence::advance(*this, 0); }

void Generator::set_state(RngState state) const {
  backend::refuse_capture("manual_seed",
                          "a replay goes on in the random sequence; seed before replay instead");
  // The call that is being repeated has seeded it already, and the sequence has moved on since.
  if (ops::DrawScope::is_repeating()) return;
  const std::lock_guard lock(sequence_->mutex);
  sequence_->state = state;
}

Generator Generator::clone_state() const {
  backend::refuse_capture("clone_state", "a replay would not copy the position again");
  return RandomSequence::make(get_state());
}

const Generator& default_generator() {
  static const auto* const instance = new Generator(RandomSequence::make({.seed = seed_from_entropy()}));
  return *instance;
}

void manual_seed(std::uint64_t seed) { set_rng_state({.seed = seed}); }
RngState get_rng_state() { return default_generator().get_state(); }
void set_rng_state(RngState state) { default_generator().set_state(state); }

}  // namespace kiln
