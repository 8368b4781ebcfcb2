#include "ops/philox.h"

#include <cmath>
#include <map>
#include <mutex>
#include <random>

#include "kiln/creation.h"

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
  const std::lock_guard lock(generator().mutex);
  generator().state = state;
}

namespace ops {

Draw::Draw(const Dims& shape, Device device) : shape_(shape), positions_(contiguous_strides(shape)) {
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
  offset_ = generator().seeded().offset++;
}

void Draw::add_to(launch::Call& call) const {
  call.counter({&shape_, &positions_}).input(base_);
  call.number(static_cast<std::int64_t>(seed_), int64).number(static_cast<std::int64_t>(offset_), int64);
}

jit::Expr random_word(const launch::RecipeBuilder& builder, int word) {
  const jit::Expr offset = builder.value(1) + builder.value(3);
  return jit::call("philox", jit::Type::i32,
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
