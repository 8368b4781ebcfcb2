#include "kiln/shapes.h"

#include "binding.h"

namespace kiln::repl {
namespace {

const Family views{
    {"view(input, dtype: dtype)", method, [](const Invocation& a) { return a.input().view(a.dtype()); }},
    {"view(input, *size)", method, [](const Invocation& a) { return a.input().view(a.dims("size")); }},
    {"view_as(input, other)", method,
     [](const Invocation& a) { return a.input().view(a.tensor("other").shape()); }},
    {"reshape(input, *shape)", function | method,
     [](const Invocation& a) { return a.input().reshape(a.dims("shape")); }},
    {"reshape_as(input, other)", method,
     [](const Invocation& a) { return a.input().reshape(a.tensor("other").shape()); }},
    {"flatten(input, start_dim=0, end_dim=-1)", function | method,
     [](const Invocation& a) { return a.input().flatten(a.integer("start_dim"), a.integer("end_dim")); }},
    {"unflatten(input, dim, sizes: sequence)", function | method,
     [](const Invocation& a) { return a.input().unflatten(a.integer("dim"), a.dims("sizes")); }},
    {"squeeze(input)", function | method, [](const Invocation& a) { return a.input().squeeze(); }},
    {"squeeze(input, *dim)", function | method,
     [](const Invocation& a) { return a.input().squeeze(a.dims("dim")); }},
    {"unsqueeze(input, dim)", function | method,
     [](const Invocation& a) { return a.input().unsqueeze(a.integer("dim")); }},
    {"permute(input, *dims)", function | method,
     [](const Invocation& a) { return a.input().permute(a.dims("dims")); }},
    {"transpose(input, dim0, dim1)", function | method,
     [](const Invocation& a) { return a.input().transpose(a.integer("dim0"), a.integer("dim1")); }},
    {"t(input)", function | method, [](const Invocation& a) { return a.input().t(); }},
    {"T(input)", method | attribute, [](const Invocation& a) { return a.input().T(); }},
    {"mT(input)", method | attribute, [](const Invocation& a) { return a.input().transpose(-2, -1); }},
    {"movedim(input, source, destination)", function | method,
     [](const Invocation& a) { return a.input().movedim(a.dims("source"), a.dims("destination")); }},
    {"expand(input, *size)", method, [](const Invocation& a) { return a.input().expand(a.dims("size")); }},
    {"expand_as(input, other)", method,
     [](const Invocation& a) { return a.input().expand_as(a.tensor("other")); }},
    {"narrow(input, dim, start, length)", function | method,
     [](const Invocation& a) {
       return a.input().narrow(a.integer("dim"), a.integer("start"), a.integer("length"));
     }},
    {"select(input, dim, index)", function | method,
     [](const Invocation& a) { return a.input().select(a.integer("dim"), a.integer("index")); }},
    {"as_strided(input, size, stride, storage_offset=None)", function | method,
     [](const Invocation& a) {
       return a.input().as_strided(a.dims("size"), a.dims("stride"), a.optional_integer("storage_offset"));
     }},
    {"diagonal(input, offset=0, dim1=0, dim2=1)", function | method,
     [](const Invocation& a) {
       return a.input().diagonal(a.integer("offset"), a.integer("dim1"), a.integer("dim2"));
     }},
    {"split(input, split_size: int, dim=0)", method,
     [](const Invocation& a) { return a.input().split(a.integer("split_size"), a.integer("dim")); }},
    {"split(input, split_size: sequence, dim=0)", method,
     [](const Invocation& a) { return a.input().split(a.integers("split_size"), a.integer("dim")); }},
    {"split(tensor, split_size_or_sections: int, dim=0)", function,
     [](const Invocation& a) {
       return a.tensor("tensor").split(a.integer("split_size_or_sections"), a.integer("dim"));
     }},
    {"split(tensor, split_size_or_sections: sequence, dim=0)", function,
     [](const Invocation& a) {
       return a.tensor("tensor").split(a.integers("split_size_or_sections"), a.integer("dim"));
     }},
    {"chunk(input, chunks, dim=0)", function | method,
     [](const Invocation& a) { return a.input().chunk(a.integer("chunks"), a.integer("dim")); }},
    {"unbind(input, dim=0)", function | method,
     [](const Invocation& a) { return a.input().unbind(a.integer("dim")); }},
    {"detach(input)", function | method, [](const Invocation& a) { return a.input().detach(); }},
};

const Family copies{
    {"fill_(input, value)", function | method,
     [](const Invocation& a) { return a.input().fill_(a.operand("value")); }},
    {"zero_(input)", function | method, [](const Invocation& a) { return a.input().zero_(); }},
    {"copy_(input, other: number, non_blocking=False)", method,
     [](const Invocation& a) { return a.input().fill_(a.operand("other")); }},
    {"copy_(input, other, non_blocking=False)", method,
     [](const Invocation& a) { return a.input().copy_(a.tensor("other"), a.flag("non_blocking")); }},
    {"clone(input, *, memory_format=None)", function | method,
     [](const Invocation& a) { return a.input().clone({a.optional_memory_format()}); }},
    {"contiguous(input, *, memory_format=None)", method,
     [](const Invocation& a) { return a.input().contiguous(FormatOptions{a.optional_memory_format()}); }},
    {"repeat(input, *repeats)", method,
     [](const Invocation& a) { return a.input().repeat(a.dims("repeats")); }},
    {"tile(input, *dims)", function | method,
     [](const Invocation& a) { return a.input().tile(a.dims("dims")); }},
    {"flip(input, *dims)", function | method,
     [](const Invocation& a) { return a.input().flip(a.dims("dims")); }},
    {"roll(input, shifts, dims=())", function | method,
     [](const Invocation& a) { return a.input().roll(a.dims("shifts"), a.optional_dims("dims")); }},
    {"cat(tensors: sequence, dim=0)", function,
     [](const Invocation& a) { return cat(a.tensors("tensors"), a.integer("dim")); }},
    {"stack(tensors: sequence, dim=0)", function,
     [](const Invocation& a) { return stack(a.tensors("tensors"), a.integer("dim")); }},
};

}  // namespace
}  // namespace kiln::repl
