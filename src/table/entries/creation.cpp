// New tensors and random numbers.

#include "kiln/creation.h"
#include "table/entries/families.h"

namespace kiln::table {
namespace {

// Parts of signatures, which have to be literals.
#define OPTIONS "dtype=None, device=None, requires_grad=False, pin_memory=False"
#define LIKE_OPTIONS OPTIONS ", memory_format=None"

/// For `new_zeros` and its like, whose dtype and device default to the input's.
TensorOptions options_like_input(const Args& a) {
  TensorOptions options = a.tensor_options();
  options.dtype = options.dtype.value_or(a.input().dtype());
  options.device = options.device.value_or(a.input().device());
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
     [](const Args& a) { return empty(a.dims("size"), options_like_input(a)); }, "size=(n,2)"},
    {"new_zeros(input, *size, " OPTIONS ")", method,
     [](const Args& a) { return zeros(a.dims("size"), options_like_input(a)); }, "size=(n,2)"},
    {"new_ones(input, *size, " OPTIONS ")", method,
     [](const Args& a) { return ones(a.dims("size"), options_like_input(a)); }, "size=(n,2)"},
    {"new_full(input, size: sequence, fill_value, *, " OPTIONS ")", method,
     [](const Args& a) { return full(a.dims("size"), a.scalar("fill_value"), options_like_input(a)); },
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
    {"rand(*size, " OPTIONS ")", function,
     [](const Args& a) { return rand(a.dims("size"), a.tensor_options()); }, "size=(n,4)"},
    {"randn(*size, " OPTIONS ")", function,
     [](const Args& a) { return randn(a.dims("size"), a.tensor_options()); }, "size=(n,4)"},
    {"rand_like(input, *, " LIKE_OPTIONS ")", function,
     [](const Args& a) { return rand_like(a.input(), a.tensor_options()); }},
    {"randn_like(input, *, " LIKE_OPTIONS ")", function,
     [](const Args& a) { return randn_like(a.input(), a.tensor_options()); }},
    {"randint(high, size: sequence, *, " OPTIONS ")", function,
     [](const Args& a) { return randint(0, a.integer("high"), a.dims("size"), a.tensor_options()); },
     "high=5, size=(n,4)"},
    {"randint(low, high, size: sequence, *, " OPTIONS ")", function,
     [](const Args& a) {
       return randint(a.integer("low"), a.integer("high"), a.dims("size"), a.tensor_options());
     },
     "low=2, high=5, size=(n,4)"},
    {"randperm(n, *, " OPTIONS ")", function,
     [](const Args& a) { return randperm(a.integer("n"), a.tensor_options()); }, "n=n"},
    {"uniform_(input, from=0, to=1)", method,
     [](const Args& a) { return a.input().uniform_(a.real("from"), a.real("to")); }},
    {"normal_(input, mean=0, std=1)", method,
     [](const Args& a) { return a.input().normal_(a.real("mean"), a.real("std")); }},
};

#undef LIKE_OPTIONS
#undef OPTIONS

}  // namespace

std::span<const Entry> creation_entries() { return creation_list; }

}  // namespace kiln::table
