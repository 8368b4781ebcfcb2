// New tensors and random numbers.

#include "kiln/creation.h"
#include "table/entries/families.h"

namespace kiln::table {
namespace {

// Parts of signatures, which have to be literals.
#define OPTIONS "dtype=None, device=None, requires_grad=False, pin_memory=False"
#define LIKE_OPTIONS OPTIONS ", memory_format=None"

/// The options, with this dtype unless they name one.
TensorOptions options_or(const Args& a, DType dtype) {
  TensorOptions options = a.tensor_options();
  options.dtype = options.dtype.value_or(dtype);
  return options;
}

constexpr Entry creation_list[] = {
    {"empty(*size, " LIKE_OPTIONS ")", function,
     [](const Args& a) { return empty(a.dims("size"), a.tensor_options()); }, "size=(n,4)"},
    {"zeros(*size, " OPTIONS ")", function,
     [](const Args& a) { return zeros(a.dims("size"), a.tensor_options()); }, "size=(n,4)"},
    {"ones(*size, " OPTIONS ")", function,
     [](const Args& a) { return ones(a.dims("size"), a.tensor_options()); }, "size=(n,4)"},
    {"full(size: sequence, fill_value, *, " OPTIONS ")", function,
     [](const Args& a) { return full(a.dims("size"), a.scalar("fill_value"), a.tensor_options()); },
     "size=(n,4), fill_value=2.5"},
    {"scalar_tensor(s, *, " OPTIONS ")", function,
     [](const Args& a) { return full({}, a.scalar("s"), options_or(a, float32)); }, "s=2"},
    {"empty_strided(size, stride, *, " OPTIONS ")", function,
     [](const Args& a) { return empty_strided(a.dims("size"), a.dims("stride"), a.tensor_options()); },
     "size=(n,4), stride=(5,1)"},
    {"empty_permuted(size, physical_layout, *, " OPTIONS ")", function,
     [](const Args& a) {
       return empty_permuted(a.dims("size"), a.dims("physical_layout"), a.tensor_options());
     },
     "size=(n,4), physical_layout=(1,0)"},
    {"empty_like(input, *, " LIKE_OPTIONS ")", function,
     [](const Args& a) { return empty_like(a.input(), a.tensor_options()); }},
    {"zeros_like(input, *, " LIKE_OPTIONS ")", function,
     [](const Args& a) { return zeros_like(a.input(), a.tensor_options()); }},
    {"ones_like(input, *, " LIKE_OPTIONS ")", function,
     [](const Args& a) { return ones_like(a.input(), a.tensor_options()); }},
    {"full_like(input, fill_value, *, " LIKE_OPTIONS ")", function,
     [](const Args& a) { return full_like(a.input(), a.scalar("fill_value"), a.tensor_options()); },
     "fill_value=2.5"},
    {"new_empty(input, *size, " OPTIONS ")", method,
     [](const Args& a) { return a.input().new_empty(a.dims("size"), a.tensor_options()); }, "size=(n,2)"},
    {"new_empty_strided(input, size, stride, *, " OPTIONS ")", method,
     [](const Args& a) {
       TensorOptions options = options_or(a, a.input().dtype());
       options.device = options.device.value_or(a.input().device());
       return empty_strided(a.dims("size"), a.dims("stride"), options);
     },
     "size=(n,4), stride=(5,1)"},
    {"new_zeros(input, *size, " OPTIONS ")", method,
     [](const Args& a) { return a.input().new_zeros(a.dims("size"), a.tensor_options()); }, "size=(n,2)"},
    {"new_ones(input, *size, " OPTIONS ")", method,
     [](const Args& a) { return a.input().new_ones(a.dims("size"), a.tensor_options()); }, "size=(n,2)"},
    {"new_full(input, size: sequence, fill_value, *, " OPTIONS ")", method,
     [](const Args& a) {
       return a.input().new_full(a.dims("size"), a.scalar("fill_value"), a.tensor_options());
     },
     "size=(n,2), fill_value=2.5"},
    {"arange(end, *, step=1, " OPTIONS ")", function,
     [](const Args& a) { return arange(0, a.scalar("end"), a.scalar("step"), a.tensor_options()); }, "end=n"},
    {"arange(start, end, step=1, *, " OPTIONS ")", function,
     [](const Args& a) {
       return arange(a.scalar("start"), a.scalar("end"), a.scalar("step"), a.tensor_options());
     },
     "start=-2, end=n"},
    {"linspace(start, end, steps, *, " OPTIONS ")", function,
     [](const Args& a) {
       return linspace(a.scalar("start"), a.scalar("end"), a.integer("steps"), a.tensor_options());
     },
     "start=0, end=1, steps=n"},
    {"eye(n, m=None, *, " OPTIONS ")", function,
     [](const Args& a) { return eye(a.integer("n"), a.integer(a.has("m") ? "m" : "n"), a.tensor_options()); },
     "n=n"},
    {"rand(*size, generator=None, " OPTIONS ")", function,
     [](const Args& a) { return rand(a.dims("size"), a.tensor_options()); }, "size=(n,4)"},
    {"randn(*size, generator=None, " OPTIONS ")", function,
     [](const Args& a) { return randn(a.dims("size"), a.tensor_options()); }, "size=(n,4)"},
    {"rand_like(input, *, generator=None, " LIKE_OPTIONS ")", function,
     [](const Args& a) { return rand_like(a.input(), a.tensor_options()); }},
    {"randn_like(input, *, generator=None, " LIKE_OPTIONS ")", function,
     [](const Args& a) { return randn_like(a.input(), a.tensor_options()); }},
    {"randint(high, size: sequence, *, generator=None, " OPTIONS ")", function,
     [](const Args& a) { return randint(0, a.integer("high"), a.dims("size"), a.tensor_options()); },
     "high=5, size=(n,4)"},
    {"randint(low, high, size: sequence, *, generator=None, " OPTIONS ")", function,
     [](const Args& a) {
       return randint(a.integer("low"), a.integer("high"), a.dims("size"), a.tensor_options());
     },
     "low=2, high=5, size=(n,4)"},
    {"randperm(n, *, generator=None, " OPTIONS ")", function,
     [](const Args& a) { return randperm(a.integer("n"), a.tensor_options()); }, "n=n"},
    {"randint_like(input, high, *, generator=None, " LIKE_OPTIONS ")", function,
     [](const Args& a) { return randint_like(a.input(), 0, a.integer("high"), a.tensor_options()); },
     "high=5"},
    {"randint_like(input, low, high, *, generator=None, " LIKE_OPTIONS ")", function,
     [](const Args& a) {
       return randint_like(a.input(), a.integer("low"), a.integer("high"), a.tensor_options());
     },
     "low=2, high=5"},
    {"uniform_(input, from=0, to=1, *, generator=None)", method,
     [](const Args& a) { return a.input().uniform_(a.real("from"), a.real("to"), a.generator_options()); }},
    {"uniform(input, from=0, to=1, *, generator=None)", aten,
     [](const Args& a) {
       return empty_like(a.input()).uniform_(a.real("from"), a.real("to"), a.generator_options());
     }},
    {"normal_(input, mean=0, std=1, *, generator=None)", method,
     [](const Args& a) { return a.input().normal_(a.real("mean"), a.real("std"), a.generator_options()); }},
    {"normal_functional(input, mean=0, std=1, *, generator=None)", aten,
     [](const Args& a) {
       return empty_like(a.input()).normal_(a.real("mean"), a.real("std"), a.generator_options());
     }},
    {"exponential_(input, lambd=1, *, generator=None)", method,
     [](const Args& a) { return a.input().exponential_(a.real("lambd"), a.generator_options()); }},
    {"exponential(input, lambd=1, *, generator=None)", aten,
     [](const Args& a) {
       return empty_like(a.input()).exponential_(a.real("lambd"), a.generator_options());
     }},
    {"normal(mean, std=1.0, *, generator=None)", function,
     [](const Args& a) { return normal(a.operand("mean"), a.operand("std"), a.generator_options()); },
     "std=positive[n,4]"},
    {"normal(mean, std, size, *, generator=None, " OPTIONS ")", function,
     [](const Args& a) { return normal(a.real("mean"), a.real("std"), a.dims("size"), a.tensor_options()); },
     "mean=1.0, std=2.0, size=(n,4)"},
    {"bernoulli(input, *, generator=None)", function | method,
     [](const Args& a) { return bernoulli(a.input(), a.generator_options()); }, "input=unit[n,4]"},
    {"bernoulli(input, p, *, generator=None)", function | method,
     [](const Args& a) { return bernoulli_(empty_like(a.input()), a.operand("p"), a.generator_options()); },
     "p=0.25"},
    {"bernoulli_(input, p=0.5, *, generator=None)", method,
     [](const Args& a) { return bernoulli_(a.input(), a.operand("p"), a.generator_options()); }},
    {"multinomial(input, num_samples, replacement=False, *, generator=None)", function | method,
     [](const Args& a) {
       return multinomial(a.input(), a.integer("num_samples"), a.flag("replacement"), a.generator_options());
     },
     "input=positive[n,4], num_samples=2"},
};

#undef LIKE_OPTIONS
#undef OPTIONS

}  // namespace

std::span<const Entry> creation_entries() { return creation_list; }

}  // namespace kiln::table
