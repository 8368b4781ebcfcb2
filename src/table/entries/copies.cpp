// Copies.

#include "kiln/creation.h"
#include "kiln/shapes.h"
#include "table/entries/families.h"

namespace kiln::table {
namespace {

/// Its elements do not matter, but an input that requires grad must get its gradient of zeros.
Tensor to_overwrite(const Tensor& input) { return input.requires_grad() ? input.clone() : empty_like(input); }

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
    {"concat(tensors: sequence, dim=0)", function,
     [](const Args& a) { return cat(a.tensors("tensors"), a.integer("dim")); },
     "tensors=(float[n,4], float[n,2]), dim=1"},
    {"concatenate(tensors: sequence, dim=0)", function,
     [](const Args& a) { return cat(a.tensors("tensors"), a.integer("dim")); },
     "tensors=(float[n,4], float[n,2]), dim=1"},
    {"hstack(tensors: sequence)", function, [](const Args& a) { return hstack(a.tensors("tensors")); },
     "tensors=(float[n,4], float[n,4])"},
    {"vstack(tensors: sequence)", function, [](const Args& a) { return vstack(a.tensors("tensors")); },
     "tensors=(float[n,4], float[n,4])"},
    {"dstack(tensors: sequence)", function, [](const Args& a) { return dstack(a.tensors("tensors")); },
     "tensors=(float[n,4], float[n,4])"},
    {"column_stack(tensors: sequence)", function,
     [](const Args& a) { return column_stack(a.tensors("tensors")); }, "tensors=(float[n,4], float[n,4])"},
    {"row_stack(tensors: sequence)", function, [](const Args& a) { return vstack(a.tensors("tensors")); },
     "tensors=(float[n,4], float[n,4])"},
    {"cartesian_prod(*tensors)", function, [](const Args& a) { return cartesian_prod(a.tensors("tensors")); },
     "tensors=(float[n], float[2])"},
    {"rot90(input, k=1, dims=(0, 1))", function | method,
     [](const Args& a) { return rot90(a.input(), a.integer("k"), a.dims("dims")); }},
    {"fliplr(input)", function | method, [](const Args& a) { return a.input().flip(1); }},
    {"flipud(input)", function | method, [](const Args& a) { return a.input().flip(0); }},
    {"diag(input, diagonal=0)", function | method,
     [](const Args& a) { return diag(a.input(), a.integer("diagonal")); }, "input=float[n], diagonal=1"},
    {"diagflat(input, offset=0)", function | method,
     [](const Args& a) { return diag(a.input().flatten(), a.integer("offset")); }, "input=float[n,2]"},
    {"diag_embed(input, offset=0, dim1=-2, dim2=-1)", function | method,
     [](const Args& a) {
       return diag_embed(a.input(), a.integer("offset"), a.integer("dim1"), a.integer("dim2"));
     }},
    {"select_scatter(input, src, dim, index)", function | method,
     [](const Args& a) {
       return select_scatter(a.input(), a.tensor("src"), a.integer("dim"), a.integer("index"));
     },
     "src=float[n], dim=1, index=2"},
    {"slice_scatter(input, src, dim=0, start=None, end=None, step=1)", function | method,
     [](const Args& a) {
       return slice_scatter(a.input(), a.tensor("src"), a.integer("dim"), a.optional_integer("start"),
                            a.optional_integer("end"), a.integer("step"));
     },
     "src=float[n,2], dim=1, start=1, step=2"},
    {"diagonal_scatter(input, src, offset=0, dim1=0, dim2=1)", function | method,
     [](const Args& a) {
       return diagonal_scatter(a.input(), a.tensor("src"), a.integer("offset"), a.integer("dim1"),
                               a.integer("dim2"));
     },
     "input=float[2,3,n], src=float[n,2]"},
    {"as_strided_scatter(input, src, size, stride, storage_offset=None)", function | method,
     [](const Args& a) {
       return as_strided_scatter(a.input(), a.tensor("src"), a.dims("size"), a.dims("stride"),
                                 a.optional_integer("storage_offset"));
     },
     "src=float[n,2], size=(n,2), stride=(2,1)"},
    {"pixel_shuffle(input, upscale_factor)", function | functional,
     [](const Args& a) { return pixel_shuffle(a.input(), a.integer("upscale_factor")); },
     "input=float[n,4,2,3], upscale_factor=2"},
    {"pixel_unshuffle(input, downscale_factor)", function | functional,
     [](const Args& a) { return pixel_unshuffle(a.input(), a.integer("downscale_factor")); },
     "input=float[n,2,2,4], downscale_factor=2"},
    {"channel_shuffle(input, groups)", function | functional,
     [](const Args& a) { return channel_shuffle(a.input(), a.integer("groups")); },
     "input=float[n,6,2], groups=2"},

    {"native_channel_shuffle(input, groups)", aten,
     [](const Args& a) { return channel_shuffle(a.input(), a.integer("groups")); },
     "input=float[n,6,2], groups=2"},
    {"copy_(input, src, non_blocking=False)", aten,
     [](const Args& a) { return a.input().copy_(a.tensor("src"), a.flag("non_blocking")); }},
    {"copy(input, src, non_blocking=False)", aten,
     [](const Args& a) { return to_overwrite(a.input()).copy_(a.tensor("src"), a.flag("non_blocking")); }},
    {"fill(input, value)", aten,
     [](const Args& a) { return to_overwrite(a.input()).fill_(a.operand("value")); }, "value=2.5"},
    {"zero(input)", aten, [](const Args& a) { return to_overwrite(a.input()).zero_(); }},
    {"lift_fresh_copy(input)", aten, [](const Args& a) { return a.input().clone(); }},
};

}  // namespace

std::span<const Entry> copies_entries() { return copies_list; }

}  // namespace kiln::table
