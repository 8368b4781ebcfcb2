// A generator's position as named tensors.

#include <array>

#include "kiln/creation.h"
#include "nn/state.h"

namespace kiln {
namespace {

constexpr std::int64_t generator_format_version = 1;

}  // namespace

NamedTensors Generator::state_dict() const {
  const RngState state = get_state();
  const std::array words{state.seed, state.offset};
  const Tensor both = tensor(words.data(), words.size(), int64, {.device = Device()});
  return {{std::string(nn::version_name), nn::version_tensor(generator_format_version)},
          {"seed", both[0]},
          {"offset", both[1]}};
}

void Generator::load_state_dict(const NamedTensors& state) const {
  constexpr OpName op = "load_state_dict";
  nn::check_version(op, "the state", "a Generator's state", state, generator_format_version);
  nn::StateCheck check(state);
  check.take(std::string(nn::version_name), {});
  const Tensor seed = check.take("seed", {});
  const Tensor offset = check.take("offset", {});
  check.refuse_misfit(op, "the state", "a Generator");
  if (seed.dtype() != int64 || offset.dtype() != int64)
    fail(op, "seed and offset must be int64, got {} and {}", seed.dtype(), offset.dtype());
  set_state({static_cast<std::uint64_t>(seed.item<std::int64_t>()),
             static_cast<std::uint64_t>(offset.item<std::int64_t>())});
}

}  // namespace kiln
