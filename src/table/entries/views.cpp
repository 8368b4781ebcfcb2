// Views, which share their input's memory.

#include "table/entries/families.h"

namespace kiln::table {
namespace {

constexpr Entry views_list[] = {
    {"view(input, dtype: dtype)", method | viewing, [](const Args& a) { return a.input().view(a.dtype()); },
     "dtype=torch.int8"},
    {"view(input, *size)", method | viewing, [](const Args& a) { return a.input().view(a.dims("size")); },
     "size=(n,2,2)"},
    {"view_as(input, other)", method | viewing,
     [](const Args& a) { return a.input().view(a.tensor("other").shape()); }},
    {"reshape(input, *shape)", function | method | viewing,
     [](const Args& a) { return a.input().reshape(a.dims("shape")); }, "shape=(2,n,2)"},
    {"reshape_as(input, other)", method | viewing,
     [](const Args& a) { return a.input().reshape(a.tensor("other").shape()); }},
    {"flatten(input, start_dim=0, end_dim=-1)", function | method | viewing,
     [](const Args& a) { return a.input().flatten(a.integer("start_dim"), a.integer("end_dim")); }},
    {"unflatten(input, dim, sizes: sequence)", function | method | viewing,
     [](const Args& a) { return a.input().unflatten(a.integer("dim"), a.dims("sizes")); },
     "dim=1, sizes=(2,2)"},
    {"squeeze(input)", function | method | viewing, [](const Args& a) { return a.input().squeeze(); },
     "input=float[n,1,4]"},
    {"squeeze(input, *dim)", function | method | viewing,
     [](const Args& a) { return a.input().squeeze(a.dims("dim")); }, "input=float[n,1,4], dim=1"},
    {"unsqueeze(input, dim)", function | method | viewing,
     [](const Args& a) { return a.input().unsqueeze(a.integer("dim")); }, "dim=1"},
    {"permute(input, *dims)", function | method | viewing,
     [](const Args& a) { return a.input().permute(a.dims("dims")); }, "dims=(1,0)"},
    {"transpose(input, dim0, dim1)", function | method | viewing,
     [](const Args& a) { return a.input().transpose(a.integer("dim0"), a.integer("dim1")); },
     "dim0=0, dim1=1"},
    {"t(input)", function | method | viewing, [](const Args& a) { return a.input().t(); }},
    {"T(input)", method | attribute | viewing, [](const Args& a) { return a.input().T(); }},
    {"mT(input)", method | attribute | viewing, [](const Args& a) { return a.input().transpose(-2, -1); }},
    {"movedim(input, source, destination)", function | method | viewing,
     [](const Args& a) { return a.input().movedim(a.dims("source"), a.dims("destination")); },
     "source=0, destination=1"},
    {"expand(input, *size)", method | viewing, [](const Args& a) { return a.input().expand(a.dims("size")); },
     "size=(2,n,4)"},
    {"expand_as(input, other)", method | viewing,
     [](const Args& a) { return a.input().expand_as(a.tensor("other")); }, "other=float[2,n,4]"},
    {"narrow(input, dim, start, length)", function | method | viewing,
     [](const Args& a) {
       return a.input().narrow(a.integer("dim"), a.integer("start"), a.integer("length"));
     },
     "dim=1, start=1, length=2"},
    {"select(input, dim, index)", function | method | viewing,
     [](const Args& a) { return a.input().select(a.integer("dim"), a.integer("index")); }, "dim=1, index=2"},
    {"as_strided(input, size, stride, storage_offset=None)", function | method | viewing,
     [](const Args& a) {
       return a.input().as_strided(a.dims("size"), a.dims("stride"), a.optional_integer("storage_offset"));
     },
     "size=(n,2), stride=(2,1)"},
    {"diagonal(input, offset=0, dim1=0, dim2=1)", function | method | viewing,
     [](const Args& a) {
       return a.input().diagonal(a.integer("offset"), a.integer("dim1"), a.integer("dim2"));
     }},
    {"split(input, split_size: int, dim=0)", method | viewing,
     [](const Args& a) { return a.input().split(a.integer("split_size"), a.integer("dim")); },
     "split_size=3, dim=1"},
    {"split(input, split_size: sequence, dim=0)", method | viewing,
     [](const Args& a) { return a.input().split(a.integers("split_size"), a.integer("dim")); },
     "split_size=(1,3), dim=1"},
    {"split(tensor, split_size_or_sections: int, dim=0)", function | viewing,
     [](const Args& a) {
       return a.tensor("tensor").split(a.integer("split_size_or_sections"), a.integer("dim"));
     },
     "split_size_or_sections=3, dim=1"},
    {"split(tensor, split_size_or_sections: sequence, dim=0)", function | viewing,
     [](const Args& a) {
       return a.tensor("tensor").split(a.integers("split_size_or_sections"), a.integer("dim"));
     },
     "split_size_or_sections=(1,3), dim=1"},
    {"chunk(input, chunks, dim=0)", function | method | viewing,
     [](const Args& a) { return a.input().chunk(a.integer("chunks"), a.integer("dim")); }, "chunks=2, dim=1"},
    {"unbind(input, dim=0)", function | method | viewing,
     [](const Args& a) { return a.input().unbind(a.integer("dim")); }, "dim=1"},
    {"detach(input)", function | method | viewing, [](const Args& a) { return a.input().detach(); }},
};

}  // namespace

std::span<const Entry> views_entries() { return views_list; }

}  // namespace kiln::table
