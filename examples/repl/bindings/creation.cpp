// Tensors from Python's data, and the seed.

#include "kiln/creation.h"

#include <limits>

#include "binding.h"
#include "operators.h"

namespace kiln::repl {
namespace {

// Signatures have to be literals.
#define OPTIONS "dtype=None, device=None, requires_grad=False, pin_memory=False"

/// The dtype and the device default to the input's.
TensorOptions options_like_input(const Invocation& a) {
  TensorOptions options = a.tensor_options();
  options.dtype = options.dtype.value_or(a.input().dtype());
  options.device = options.device.value_or(a.input().device());
  return options;
}

void seed(const Invocation& a) {
  const Value seed = as_integer(a.value("seed"));
  const bool fits = seed.integer() >= std::numeric_limits<std::int64_t>::min() &&
                    seed.integer() <= std::numeric_limits<std::uint64_t>::max();
  if (seed.is_none() || !fits) a.refuse("seed", "a 64-bit integer");
  manual_seed(static_cast<std::uint64_t>(seed.integer()));
}

const Family creation{
    {"tensor(data, *, " OPTIONS ")", function,
     [](const Invocation& a) { return make_tensor(a.value("data"), a.tensor_options()); }},
    {"new_tensor(input, data, *, " OPTIONS ")", method,
     [](const Invocation& a) { return make_tensor(a.value("data"), options_like_input(a)); }},
    {"manual_seed(seed)", function, [](const Invocation& a) { seed(a); }},
    {"initial_seed()", function, [](const Invocation&) { return Value::from_int(get_rng_state().seed); }},
};

#undef OPTIONS

}  // namespace
}  // namespace kiln::repl
