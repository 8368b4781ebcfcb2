// Copies.

#include "kiln/shapes.h"
#include "table/entries/families.h"

namespace kiln::table {
namespace {

constexpr Entry copies_list[] = {
    {"fill_(input, value)", function | method,
     [](const Args& a) { return a.input().fill_(a.operand("value")); }, "value=2.5"},
    {"zero_(input)", function | method, [](const Args& a) { return a.input().zero_(); }},
    {"copy_(input, other: number, non_blocking=False)", method,
     [](const Args& a) { return a.input().fill_(a.operand("other")); }, "other=2.5"},
    {"copy_(input, other, non_blocking=False)", method,
     [](const Args& a) { return a.input().copy_(a.tensor("other"), a.flag("non_blocking")); }},
    {"clone(input, *, memory_format=None)", function | method,
     [](const Args& a) { return a.input().clone({a.optional_memory_format()}); }},
    {"repeat(input, *repeats)", method, [](const Args& a) { return a.input().repeat(a.dims("repeats")); },
     "repeats=(2,1)"},
    {"tile(input, *dims)", function | method, [](const Args& a) { return a.input().tile(a.dims("dims")); },
     "dims=(2,)"},
    {"flip(input, *dims)", function | method, [](const Args& a) { return a.input().flip(a.dims("dims")); },
     "dims=(1,)"},
    {"roll(input, shifts, dims=())", function | method,
     [](const Args& a) { return a.input().roll(a.dims("shifts"), a.optional_dims("dims")); },
     "shifts=1, dims=1"},
    {"cat(tensors: sequence, dim=0)", function,
     [](const Args& a) { return cat(a.tensors("tensors"), a.integer("dim")); },
     "tensors=(float[n,4], float[n,2]), dim=1"},
    {"stack(tensors: sequence, dim=0)", function,
     [](const Args& a) { return stack(a.tensors("tensors"), a.integer("dim")); },
     "tensors=(float[n,4], float[n,4])"},
    {"contiguous(input, *, memory_format=None)", method | viewing,
     [](const Args& a) { return a.input().contiguous(FormatOptions{a.optional_memory_format()}); }},
};

}  // namespace

std::span<const Entry> copies_entries() { return copies_list; }

}  // namespace kiln::table
