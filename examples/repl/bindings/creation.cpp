#include "kiln/creation.h"

#include <limits>

#include "binding.h"
#include "operators.h"

namespace kiln::repl {
namespace {

// Parts of signatures, which have to be literals.
#define OPTIONS "dtype=None, device=None, requires_grad=False, pin_memory=False"
#define LIKE_OPTIONS OPTIONS ", memory_format=None"

/// For `new_zeros` and its like, whose dtype and device default to the input's.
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
    {"empty(*size, " LIKE_OPTIONS ")", function,
     [](const Invocation& a) { return empty(a.dims("size"), a.tensor_options()); }},
    {"zeros(*size, " OPTIONS ")", function,
     [](const Invocation& a) { return zeros(a.dims("size"), a.tensor_options()); }},
    {"ones(*size, " OPTIONS ")", function,
     [](const Invocation& a) { return ones(a.dims("size"), a.tensor_options()); }},
    {"full(size: sequence, fill_value, *, " OPTIONS ")", function,
     [](const Invocation& a) { return full(a.dims("size"), a.scalar("fill_value"), a.tensor_options()); }},
    {"empty_like(input, *, " LIKE_OPTIONS ")", function,
     [](const Invocation& a) { return empty_like(a.input(), a.tensor_options()); }},
    {"zeros_like(input, *, " LIKE_OPTIONS ")", function,
     [](const Invocation& a) { return zeros_like(a.input(), a.tensor_options()); }},
    {"ones_like(input, *, " LIKE_OPTIONS ")", function,
     [](const Invocation& a) { return ones_like(a.input(), a.tensor_options()); }},
    {"full_like(input, fill_value, *, " LIKE_OPTIONS ")", function,
     [](const Invocation& a) { return full_like(a.input(), a.scalar("fill_value"), a.tensor_options()); }},
    {"new_empty(input, *size, " OPTIONS ")", method,
     [](const Invocation& a) { return empty(a.dims("size"), options_like_input(a)); }},
    {"new_zeros(input, *size, " OPTIONS ")", method,
     [](const Invocation& a) { return zeros(a.dims("size"), options_like_input(a)); }},
    {"new_ones(input, *size, " OPTIONS ")", method,
     [](const Invocation& a) { return ones(a.dims("size"), options_like_input(a)); }},
    {"new_full(input, size: sequence, fill_value, *, " OPTIONS ")", method,
     [](const Invocation& a) { return full(a.dims("size"), a.scalar("fill_value"), options_like_input(a)); }},
    {"new_tensor(input, data, *, " OPTIONS ")", method,
     [](const Invocation& a) { return make_tensor(a.value("data"), options_like_input(a)); }},

    {"arange(end, *, step=1, " OPTIONS ")", function,
     [](const Invocation& a) { return arange(0, a.scalar("end"), a.scalar("step"), a.tensor_options()); }},
    {"arange(start, end, step=1, *, " OPTIONS ")", function,
     [](const Invocation& a) {
       return arange(a.scalar("start"), a.scalar("end"), a.scalar("step"), a.tensor_options());
     }},
    {"linspace(start, end, steps, *, " OPTIONS ")", function,
     [](const Invocation& a) {
       return linspace(a.scalar("start"), a.scalar("end"), a.integer("steps"), a.tensor_options());
     }},
    {"eye(n, m=None, *, " OPTIONS ")", function,
     [](const Invocation& a) {
       return eye(a.integer("n"), a.integer(a.has("m") ? "m" : "n"), a.tensor_options());
     }},

    {"rand(*size, " OPTIONS ")", function,
     [](const Invocation& a) { return rand(a.dims("size"), a.tensor_options()); }},
    {"randn(*size, " OPTIONS ")", function,
     [](const Invocation& a) { return randn(a.dims("size"), a.tensor_options()); }},
    {"rand_like(input, *, " LIKE_OPTIONS ")", function,
     [](const Invocation& a) { return rand_like(a.input(), a.tensor_options()); }},
    {"randn_like(input, *, " LIKE_OPTIONS ")", function,
     [](const Invocation& a) { return randn_like(a.input(), a.tensor_options()); }},
    {"randint(high, size: sequence, *, " OPTIONS ")", function,
     [](const Invocation& a) { return randint(0, a.integer("high"), a.dims("size"), a.tensor_options()); }},
    {"randint(low, high, size: sequence, *, " OPTIONS ")", function,
     [](const Invocation& a) {
       return randint(a.integer("low"), a.integer("high"), a.dims("size"), a.tensor_options());
     }},
    {"randperm(n, *, " OPTIONS ")", function,
     [](const Invocation& a) { return randperm(a.integer("n"), a.tensor_options()); }},
    {"uniform_(input, from=0, to=1)", method,
     [](const Invocation& a) { return a.input().uniform_(a.real("from"), a.real("to")); }},
    {"normal_(input, mean=0, std=1)", method,
     [](const Invocation& a) { return a.input().normal_(a.real("mean"), a.real("std")); }},
    {"manual_seed(seed)", function, [](const Invocation& a) { seed(a); }},
    {"initial_seed()", function, [](const Invocation&) { return Value::from_int(get_rng_state().seed); }},
};

#undef LIKE_OPTIONS
#undef OPTIONS

}  // namespace
}  // namespace kiln::repl
