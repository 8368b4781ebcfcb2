#include "ops/creation/philox.h"

#include <array>
#include <cmath>
#include <map>
#include <mutex>
#include <utility>

#include "core/capture.h"
#include "kiln/creation.h"
#include "launch/warm/dry_run.h"
#include "ops/creation/generator.h"

namespace kiln::ops {
namespace {

constinit thread_local DrawScope* innermost_draw_scope = nullptr;

/// A 0-dim zero, which is made once for each device.
Tensor lasting_zero(Device device) {
  static auto* const mutex = new std::mutex;
  static auto* const zeros = new std::map<int, Tensor>;
  const std::lock_guard lock(*mutex);
  Tensor& zero = (*zeros)[device.is_cpu() ? -1 : device.index()];
  if (!zero.defined()) {
    Tensor made = tensor(0, {.device = device});
    // Other streams will read it.
    backend::current_stream(device).synchronize();
    zero = std::move(made);
  }
  return zero;
}

Capture::Draws& captured_draws(Capture& capture, const Generator& generator) {
  for (Capture::Draws& draws : capture.draws) {
    if (draws.generator.is_same(generator)) return draws;
  }
  const CapturePause pause;
  return capture.draws.emplace_back(Capture::Draws{generator, tensor({0, 0}, {.device = capture.device()})});
}

}  // namespace

DrawScope::DrawScope(std::vector<Draw>& draws, bool repeats)
    : draws_(draws),
      repeats_(repeats),
      outer_(std::exchange(innermost_draw_scope, this)),
      capture_(Capture::of_thread()) {}

DrawScope::~DrawScope() { innermost_draw_scope = outer_; }

DrawScope* DrawScope::repeating() {
  DrawScope* scope = innermost_draw_scope;
  while (scope != nullptr && !scope->repeats_) scope = scope->outer_;
  return scope != nullptr && scope->capture_ == Capture::of_thread() ? scope : nullptr;
}

Draw::Draw(const Dims& shape, Device device, const std::optional<Generator>& generator)
    : shape_(shape), positions_(contiguous_strides(shape)) {
  if (DrawScope* source = DrawScope::repeating()) {
    const std::size_t next = source->count_++;
    if (next >= source->draws_.size() || source->draws_[next].shape_ != shape) {
      fail(
          "checkpoint_activations",
          "the function draws random numbers of shape {} when it is recomputed, and did not at that point of "
          "the forward pass; it must do the same both times",
          shape);
    }
    *this = source->draws_[next];
  } else {
    take_place(device, generator ? *generator : default_generator());
  }
  for (DrawScope* scope = innermost_draw_scope;
       scope != nullptr && !scope->repeats_ && scope->capture_ == Capture::of_thread(); scope = scope->outer_)
    scope->draws_.push_back(*this);
}

void Draw::take_place(Device device, const Generator& generator) {
  if (Capture* capture = Capture::active(); capture != nullptr && capture->device() == device) {
    Capture::Draws& draws = captured_draws(*capture, generator);
    replayed_seed_ = alias("random", draws.state, {}, {}, 0, int64);
    base_ = alias("random", draws.state, {}, {}, 1, int64);
    offset_ = draws.count++;
    return;
  }
  base_ = lasting_zero(device);
  const bool is_dry = launch::DryRun::active() != nullptr;
  const RngState place = RandomSequence::advance(generator, is_dry ? 0 : 1);
  seed_ = place.seed;
  offset_ = is_dry ? 0 : place.offset;
}

void Draw::add_to(launch::Call& call) const {
  // A derivative holds the draw, and may run in another capture.
  exempt_from_capture(base_);
  exempt_from_capture(replayed_seed_);
  call.counter({&shape_, &positions_}).input(base_);
  if (replayed_seed_.defined()) {
    call.input(replayed_seed_);
  } else {
    call.number(static_cast<std::int64_t>(seed_), int64);
  }
  call.number(static_cast<std::int64_t>(offset_), int64);
}

void start_draws(const Capture& capture) {
  for (const auto& [generator, state, count] : capture.draws) {
    const RngState first = RandomSequence::advance(generator, count);
    const std::array words{first.seed, first.offset};
    backend::current_stream(state.device())
        .submit(backend::Copy{impl(state).data(), state.device(), words.data(), Device(), sizeof words});
  }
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

}  // namespace kiln::ops
