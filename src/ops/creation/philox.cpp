#include "ops/creation/philox.h"

#include <cmath>
#include <map>
#include <mutex>
#include <random>

#include "core/capture.h"
#include "kiln/creation.h"
#include "launch/warm/dry_run.h"

namespace kiln {
namespace {

struct Generator {
  std::mutex mutex;
  std::optional<RngState> state;
  /// A 0-dim zero on each device, by index; the CPU is -1.
  std::map<int, Tensor> zeros;

  /// The mutex must be held.
  RngState& seeded() {
    if (!state) {
      std::random_device entropy;
      state = {.seed = std::uint64_t{entropy()} << 32 | entropy()};
    }
    return *state;
  }
};

Generator& generator() {
  static auto* const instance = new Generator;
  return *instance;
}

}  // namespace

void manual_seed(std::uint64_t seed) { set_rng_state({.seed = seed}); }

RngState get_rng_state() {
  const std::lock_guard lock(generator().mutex);
  return generator().seeded();
}

void set_rng_state(RngState state) {
  backend::refuse_capture("manual_seed",
                          "a replay goes on in the random sequence; seed before replay instead");
  const std::lock_guard lock(generator().mutex);
  generator().state = state;
}

namespace ops {

Draw::Draw(const Dims& shape, Device device) : shape_(shape), positions_(contiguous_strides(shape)) {
  if (Capture* capture = Capture::active(); capture != nullptr && capture->device() == device) {
    if (!capture->random_state.defined()) {
      const CapturePause pause;
      capture->random_state = tensor({0, 0}, {.device = capture->device()});
    }
    const auto word = [&](int i) { return alias("random", capture->random_state, {}, {}, i, int64); };
    replayed_seed_ = word(0);
    base_ = word(1);
    offset_ = capture->draws++;
    return;
  }
  const std::lock_guard lock(generator().mutex);
  Tensor& zero = generator().zeros[device.is_cpu() ? -1 : device.index()];
  if (!zero.defined()) {
    Tensor made = tensor(0, {.device = device});
    // Other streams will read it.
    backend::current_stream(device).synchronize();
    zero = std::move(made);
  }
  base_ = zero;
  seed_ = generator().seeded().seed;
  offset_ = launch::DryRun::active() != nullptr ? 0 : generator().seeded().offset++;
}

void Draw::add_to(launch::Call& call) const {
  call.counter({&shape_, &positions_}).input(base_);
  if (replayed_seed_.defined()) {
    call.input(replayed_seed_);
  } else {
    call.number(static_cast<std::int64_t>(seed_), int64);
  }
  call.number(static_cast<std::int64_t>(offset_), int64);
}

void start_draws(const Tensor& state, std::uint64_t draws) {
  std::array<std::uint64_t, 2> words{};
  {
    const std::lock_guard lock(generator().mutex);
    RngState& sequence = generator().seeded();
    words = {sequence.seed, sequence.offset};
    sequence.offset += draws;
  }
  backend::current_stream(state.device())
      .submit(backend::Copy{impl(state).data(), state.device(), words.data(), Device(), sizeof words});
}

jit::Expr random_word(const launch::RecipeBuilder& builder, int word, bool in_vectors) {
  const jit::Expr offset = builder.value(1) + builder.value(3);
  return jit::call(in_vectors ? "random_word" : "philox", jit::Type::i32,
                   {builder.value(2), offset, builder.value(0), integer_constant(word, jit::Type::i32)});
}

jit::Expr random_uniform(const launch::RecipeBuilder& builder, DType dtype, int which) {
  const jit::Type type = jit::compute_type(launch::type_of(dtype));
  const auto top_bits = [&](int word, int bits) {
    return cast((random_word(builder, word) >> (32 - bits)) & ((1 << bits) - 1), type) *
           std::ldexp(1.0, -bits);
  };
  if (dtype == float64) return top_bits(2 * which, 26) + top_bits(2 * which + 1, 27) * 0x1p-26;
  if (dtype == float32) return top_bits(2 * which, 24);
  return top_bits(2 * which, dtype == float16 ? 11 : 8);
}

}  // namespace ops
}  // namespace kiln
