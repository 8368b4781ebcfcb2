// Views, which share their input's memory.

#include "kiln/shapes.h"
#include "table/entries/families.h"

namespace kiln::table {
namespace {

Tensor swapped(const Args& a, std::string_view first, std::string_view second) {
  return (a.input().*(a.in_place() ? &Tensor::transpose_ : &Tensor::transpose))(a.integer(first),
                                                                                a.integer(second));
}

Tensor moved(const Args& a) { return a.input().movedim(a.dims("source"), a.dims("destination")); }

Tensor same_elements_of(const Args& a) { return a.input().view(a.input().dtype()); }

std::vector<Tensor> sized_pieces(const Args& a) {
  return a.input().split_with_sizes(a.integers("split_sizes"), a.integer("dim"));
}

std::vector<Tensor> each_raised(const Args& a, Tensor (*raise)(const Tensor&)) {
  std::vector<Tensor> tensors = a.tensors("tensors");
  for (Tensor& tensor : tensors) tensor = raise(tensor);
  return tensors;
}

constexpr Entry views_list[] = {
    {"view(input, dtype: dtype)", method | viewing, [](const Args& a) { return a.input().view(a.dtype()); },
     "dtype=torch.int8"},
    {"view(input, *size)", method | viewing, [](const Args& a) { return a.input().view(a.dims("size")); },
     "size=(n,2,2)"},
    {"view_as(input, other)", method | viewing,
     [](const Args& a) { return a.input().view_as(a.tensor("other")); }},
    {"reshape(input, *shape)", function | method | viewing,
     [](const Args& a) { return a.input().reshape(a.dims("shape")); }, "shape=(2,n,2)"},
    {"reshape_as(input, other)", method | viewing,
     [](const Args& a) { return a.input().reshape_as(a.tensor("other")); }},
    {"flatten(input, start_dim=0, end_dim=-1)", function | method | viewing,
     [](const Args& a) { return a.input().flatten(a.integer("start_dim"), a.integer("end_dim")); }},
    {"unflatten(input, dim, sizes: sequence)", function | method | viewing,
     [](const Args& a) { return a.input().unflatten(a.integer("dim"), a.dims("sizes")); },
     "dim=1, sizes=(2,2)"},
    {"squeeze(input)", function | method | in_place | viewing,
     [](const Args& a) { return a.in_place() ? a.input().squeeze_() : a.input().squeeze(); },
     "input=float[n,1,4]"},
    {"squeeze(input, *dim)", function | method | in_place | viewing,
     [](const Args& a) {
       return a.in_place() ? a.input().squeeze_(a.dims("dim")) : a.input().squeeze(a.dims("dim"));
     },
     "input=float[n,1,4], dim=1"},
    {"unsqueeze(input, dim)", function | method | in_place | viewing,
     [](const Args& a) {
       return (a.input().*(a.in_place() ? &Tensor::unsqueeze_ : &Tensor::unsqueeze))(a.integer("dim"));
     },
     "dim=1"},
    {"permute(input, *dims)", function | method | viewing,
     [](const Args& a) { return a.input().permute(a.dims("dims")); }, "dims=(1,0)"},
    {"transpose(input, dim0, dim1)", function | method | in_place | viewing,
     [](const Args& a) { return swapped(a, "dim0", "dim1"); }, "dim0=0, dim1=1"},
    {"swapdims(input, dim0, dim1)", function | method | in_place | viewing,
     [](const Args& a) { return swapped(a, "dim0", "dim1"); }, "dim0=0, dim1=1"},
    {"swapaxes(input, axis0, axis1)", function | method | in_place | viewing,
     [](const Args& a) { return swapped(a, "axis0", "axis1"); }, "axis0=0, axis1=1"},
    {"t(input)", function | method | in_place | viewing,
     [](const Args& a) { return a.in_place() ? a.input().t_() : a.input().t(); }},
    {"T(input)", method | attribute | viewing, [](const Args& a) { return a.input().T(); }},
    {"mT(input)", method | attribute | viewing, [](const Args& a) { return a.input().mT(); }},
    {"movedim(input, source, destination)", function | method | viewing,
     [](const Args& a) { return moved(a); }, "source=0, destination=1"},
    {"moveaxis(input, source, destination)", function | method | viewing,
     [](const Args& a) { return moved(a); }, "source=0, destination=1"},
    {"expand(input, *size, implicit=False)", method | viewing,
     [](const Args& a) { return a.input().expand(a.dims("size")); }, "size=(2,n,4)"},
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
    {"split(input, split_size: int, dim=0)", method | aten | viewing,
     [](const Args& a) { return a.input().split(a.integer("split_size"), a.integer("dim")); },
     "split_size=3, dim=1"},
    {"split(input, split_size: sequence, dim=0)", method | aten | viewing,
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
    {"detach(input)", function | method | in_place | viewing,
     [](const Args& a) { return a.in_place() ? a.input().detach_() : a.input().detach(); }},
    {"ravel(input)", function | method | viewing, [](const Args& a) { return a.input().ravel(); }},
    {"unfold(input, dimension, size, step)", method | aten | viewing,
     [](const Args& a) {
       return a.input().unfold(a.integer("dimension"), a.integer("size"), a.integer("step"));
     },
     "dimension=1, size=2, step=1"},
    {"broadcast_to(input, *size)", function | method | viewing,
     [](const Args& a) { return a.input().broadcast_to(a.dims("size")); }, "size=(2,n,4)"},
    {"broadcast_tensors(*tensors)", function | viewing,
     [](const Args& a) { return broadcast_tensors(a.tensors("tensors")); }, "tensors=(float[n,1], float[4])"},
    {"meshgrid(*tensors, indexing=None)", function | viewing,
     [](const Args& a) { return meshgrid(a.tensors("tensors"), a.optional_text("indexing").value_or("ij")); },
     "tensors=(float[n], float[4]), indexing='xy'"},
    {"split_with_sizes(input, split_sizes, dim=0)", function | method | viewing,
     [](const Args& a) { return sized_pieces(a); }, "split_sizes=(1,3), dim=1"},
    {"tensor_split(input, tensor_indices_or_sections: Tensor, dim=0)", function | method | viewing,
     [](const Args& a) {
       return tensor_split(a.input(), a.tensor("tensor_indices_or_sections"), a.integer("dim"));
     },
     "tensor_indices_or_sections=index4[2], dim=1"},
    {"tensor_split(input, sections: int, dim=0)", function | method | viewing,
     [](const Args& a) { return tensor_split(a.input(), a.integer("sections"), a.integer("dim")); },
     "sections=3, dim=1"},
    {"tensor_split(input, indices: sequence, dim=0)", function | method | viewing,
     [](const Args& a) { return tensor_split(a.input(), a.integers("indices"), a.integer("dim")); },
     "indices=(1,3), dim=1"},
    {"linalg.diagonal(A, *, offset=0, dim1=-2, dim2=-1)", function | viewing,
     [](const Args& a) {
       return a.tensor("A").diagonal(a.integer("offset"), a.integer("dim1"), a.integer("dim2"));
     }},
    {"atleast_1d(input: Tensor)", function | viewing, [](const Args& a) { return atleast_1d(a.input()); },
     "input=float[n]"},
    {"atleast_1d(*tensors)", function | viewing, [](const Args& a) { return each_raised(a, atleast_1d); },
     "tensors=(float[n], float[n,4])"},
    {"atleast_2d(input: Tensor)", function | viewing, [](const Args& a) { return atleast_2d(a.input()); },
     "input=float[n]"},
    {"atleast_2d(*tensors)", function | viewing, [](const Args& a) { return each_raised(a, atleast_2d); },
     "tensors=(float[n], float[n,4])"},
    {"atleast_3d(input: Tensor)", function | viewing, [](const Args& a) { return atleast_3d(a.input()); },
     "input=float[n]"},
    {"atleast_3d(*tensors)", function | viewing, [](const Args& a) { return each_raised(a, atleast_3d); },
     "tensors=(float[n], float[n,4])"},

    {"slice(input, dim=0, start=None, end=None, step=1)", aten | viewing,
     [](const Args& a) {
       return a.input().slice(a.integer("dim"), a.optional_integer("start"), a.optional_integer("end"),
                              a.integer("step"));
     },
     "dim=1, start=1, step=2"},
    {"alias(input)", aten | viewing, [](const Args& a) { return same_elements_of(a); }},
    {"lift_fresh(input)", aten | viewing, [](const Args& a) { return same_elements_of(a); }},
    {"_unsafe_view(input, size)", aten | viewing,
     [](const Args& a) { return a.input().reshape(a.dims("size")); }, "size=(n,2,2)"},
    {"_reshape_alias(input, size, stride)", aten | viewing,
     [](const Args& a) { return a.input().reshape(a.dims("size")); }, "size=(n,2,2), stride=(4,2,1)"},
    {"numpy_T(input)", aten | viewing, [](const Args& a) { return a.input().T(); }},
    {"split(input, split_sizes, dim=0)", aten | viewing, [](const Args& a) { return sized_pieces(a); },
     "split_sizes=(1,3), dim=1"},
    {"unsafe_split(input, split_size, dim=0)", aten | viewing,
     [](const Args& a) { return a.input().split(a.integer("split_size"), a.integer("dim")); },
     "split_size=3, dim=1"},
    {"unsafe_split_with_sizes(input, split_sizes, dim=0)", aten | viewing,
     [](const Args& a) { return sized_pieces(a); }, "split_sizes=(1,3), dim=1"},
    {"unsafe_chunk(input, chunks, dim=0)", aten | viewing,
     [](const Args& a) { return a.input().chunk(a.integer("chunks"), a.integer("dim")); }, "chunks=2, dim=1"},
    // Every dtype is real, so conjugating changes nothing.
    {"mH(input)", aten | viewing, [](const Args& a) { return a.input().mT(); }},
    {"adjoint(input)", aten | viewing, [](const Args& a) { return a.input().mT(); }},
    {"matrix_H(input)", aten | viewing, [](const Args& a) { return a.input().t(); }},
    {"conj(input)", aten | viewing, [](const Args& a) { return same_elements_of(a); }},
    {"resolve_conj(input)", aten | viewing, [](const Args& a) { return same_elements_of(a); }},
    {"resolve_neg(input)", aten | viewing, [](const Args& a) { return same_elements_of(a); }},
};

}  // namespace

std::span<const Entry> views_entries() { return views_list; }

}  // namespace kiln::table
