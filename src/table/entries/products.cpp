// Products of matrices and vectors, and distances.

#include <algorithm>

#include "core/errors.h"
#include "kiln/matmul.h"
#include "ops/autocast/autocast.h"
#include "table/entries/families.h"

namespace kiln::table {
namespace {

AddmmOptions coefficients_of(const Args& a) { return {.beta = a.scalar("beta"), .alpha = a.scalar("alpha")}; }

/// An operand of a product whose result is `out_dtype`, if that is given.
Tensor factor_of(const Args& a, std::string_view name) {
  const Tensor& factor = a.tensor(name);
  if (!a.has("out_dtype")) return factor;
  const DType dtype = a.dtype("out_dtype");
  if (promote_types(factor.dtype(), dtype) != dtype)
    a.refuse("out_dtype", "at least as wide as the operands");
  return factor.to(dtype);
}

/// Autocast leaves a product with an `out_dtype` alone.
AutocastGuard keeping_out_dtype(const Args& a) {
  return AutocastGuard(a.has("out_dtype") ? AutocastState() : AutocastState::current());
}

Tensor python_tensordot(const Args& a) {
  const Value& dims = a.value("dims");
  if (!dims.is_list()) return tensordot(a.tensor("a"), a.tensor("b"), a.integer("dims"));
  constexpr std::string_view expected = "an integer or two lists of integers";
  if (dims.items().size() != 2) a.refuse("dims", expected);
  Dims lists[2];
  for (const int side : {0, 1}) {
    if (!dims.items()[side].is_list() || dims.items()[side].items().size() > max_rank)
      a.refuse("dims", expected);
    for (const Value& dim : dims.items()[side].items()) {
      if (!dim.is(Kind::integer)) a.refuse("dims", expected);
      lists[side].push_back(dim.integer());
    }
  }
  return tensordot(a.tensor("a"), a.tensor("b"), lists[0], lists[1]);
}

/// Each operand lacks the dimensions that it is expanded in, and the result those that are summed.
Tensor trilinear(const Args& a) {
  const std::int64_t rank = a.tensor("i1").dim() + a.dims("expand1").size();
  if (rank > max_rank) a.refuse("expand1", "short enough for a tensor's dimensions");
  const auto all_but = [&](std::string_view name) {
    const Dims left_out = a.dims(name);
    std::string letters;
    for (int d = 0; d < rank; ++d) {
      const auto is_this = [&](std::int64_t dim) { return dim == d || dim == d - rank; };
      if (std::none_of(left_out.begin(), left_out.end(), is_this)) letters += static_cast<char>('a' + d);
    }
    return letters;
  };
  const ops::NoAutocast no_autocast;
  return einsum(fmt::format("{},{},{}->{}", all_but("expand1"), all_but("expand2"), all_but("expand3"),
                            all_but("sumdim")),
                {a.tensor("i1"), a.tensor("i2"), a.tensor("i3")});
}

/// Without `dim`, the older `cross` takes the first dimension of size 3.
Tensor cross_of(const Args& a) {
  const Dims& shape = a.input().shape();
  const std::int64_t first = std::find(shape.begin(), shape.end(), 3) - shape.begin();
  return linalg::cross(a.input(), a.tensor("other"),
                       a.optional_integer("dim").value_or(first == shape.size() ? -1 : first));
}

/// Every `compute_mode` gets the exact method.
Tensor cdist_of(const Args& a) { return cdist(a.tensor("x1"), a.tensor("x2"), a.real("p")); }

constexpr Entry products_list[] = {
    {"matmul(input, other)", function | method,
     [](const Args& a) { return a.input().matmul(a.tensor("other")); }, "other=float[4,3]"},
    {"mm(input, mat2, out_dtype=None)", function | method,
     [](const Args& a) {
       const AutocastGuard autocast = keeping_out_dtype(a);
       return factor_of(a, "input").mm(factor_of(a, "mat2"));
     },
     "mat2=float[4,3]"},
    {"bmm(input, mat2, out_dtype=None)", function | method,
     [](const Args& a) {
       const AutocastGuard autocast = keeping_out_dtype(a);
       return factor_of(a, "input").bmm(factor_of(a, "mat2"));
     },
     "input=float[n,2,4], mat2=float[n,4,3]"},
    {"addmm(input, mat1, mat2, *, beta=1, alpha=1)", function | method | in_place,
     [](const Args& a) {
       const auto add = a.in_place() ? &Tensor::addmm_ : &Tensor::addmm;
       return (a.input().*add)(a.tensor("mat1"), a.tensor("mat2"), coefficients_of(a));
     },
     "input=float[n,3], mat2=float[4,3]"},
    {"addmm(input, mat1, mat2, out_dtype: dtype, *, beta=1, alpha=1)", function,
     [](const Args& a) {
       const AutocastGuard autocast = keeping_out_dtype(a);
       return addmm(factor_of(a, "input"), factor_of(a, "mat1"), factor_of(a, "mat2"), coefficients_of(a));
     },
     "input=float[n,3], mat2=float[4,3], out_dtype=torch.float64"},
    {"baddbmm(input, batch1, batch2, *, beta=1, alpha=1)", function | method | in_place,
     [](const Args& a) {
       return (a.in_place() ? baddbmm_ : baddbmm)(a.input(), a.tensor("batch1"), a.tensor("batch2"),
                                                  coefficients_of(a));
     },
     "input=float[n,2,3], batch1=float[n,2,4], batch2=float[n,4,3]"},
    {"baddbmm(input, batch1, batch2, out_dtype: dtype, *, beta=1, alpha=1)", function,
     [](const Args& a) {
       const AutocastGuard autocast = keeping_out_dtype(a);
       return baddbmm(factor_of(a, "input"), factor_of(a, "batch1"), factor_of(a, "batch2"),
                      coefficients_of(a));
     },
     "input=float[3], batch1=float[n,2,4], batch2=float[n,4,3], out_dtype=torch.float64"},
    {"mv(input, vec)", function | method, [](const Args& a) { return mv(a.input(), a.tensor("vec")); },
     "vec=float[4]"},
    {"addmv(input, mat, vec, *, beta=1, alpha=1)", function | method | in_place,
     [](const Args& a) {
       return (a.in_place() ? addmv_ : addmv)(a.input(), a.tensor("mat"), a.tensor("vec"),
                                              coefficients_of(a));
     },
     "input=float[n], vec=float[4]"},
    {"dot(input, tensor)", function | method, [](const Args& a) { return a.input().dot(a.tensor("tensor")); },
     "input=float[n], tensor=float[n]"},
    {"outer(input, vec2)", function | method, [](const Args& a) { return a.input().outer(a.tensor("vec2")); },
     "input=float[n], vec2=float[4]"},
    {"linear(input, weight, bias=None)", functional,
     [](const Args& a) { return linear(a.input(), a.tensor("weight"), a.optional_tensor("bias")); },
     "weight=float[3,4], bias=float[3]"},
    {"bilinear(input1, input2, weight, bias=None)", function | functional,
     [](const Args& a) {
       return bilinear(a.tensor("input1"), a.tensor("input2"), a.tensor("weight"), a.optional_tensor("bias"));
     },
     "input2=float[n,2], weight=float[3,4,2], bias=float[3]"},
    {"linalg.matmul(input, other)", function,
     [](const Args& a) { return a.input().matmul(a.tensor("other")); }, "other=float[4,3]"},
    {"einsum(equation, *operands)", function,
     [](const Args& a) { return einsum(a.text("equation"), a.tensors("operands")); },
     "equation='ij,kj->ik', operands=(float[n,4], float[3,4])"},
    {"tensordot(a, b, dims=2)", function, [](const Args& a) { return python_tensordot(a); },
     "b=float[4,3], dims=1"},
    {"linalg.cross(input, other, *, dim=-1)", function, [](const Args& a) { return cross_of(a); },
     "input=float[n,3], other=float[n,3]"},
    {"cross(input, other, dim=None)", function | method, [](const Args& a) { return cross_of(a); },
     "input=float[3,n], other=float[3,n]"},
    {"cdist(x1, x2, p=2.0, compute_mode=None)", function, [](const Args& a) { return cdist_of(a); },
     "x2=float[3,4]"},
    {"pdist(input, p=2.0)", function | functional,
     [](const Args& a) { return pdist(a.input(), a.real("p")); }},
    {"cosine_similarity(x1, x2, dim=1, eps=1e-8)", function | functional,
     [](const Args& a) {
       return cosine_similarity(a.tensor("x1"), a.tensor("x2"), a.integer("dim"), a.real("eps"));
     }},

    {"einsum(equation, tensors, *, path=None)", aten,
     [](const Args& a) {
       return einsum(a.text("equation"), a.tensors("tensors"),
                     a.has("path") ? a.integers("path") : std::vector<std::int64_t>());
     },
     "equation='ij,jk,k', tensors=(float[n,4], float[4,3], float[3]), path=(1,2,0,1)"},
    {"tensordot(input, other, dims_self, dims_other)", aten,
     [](const Args& a) {
       return tensordot(a.input(), a.tensor("other"), a.dims("dims_self"), a.dims("dims_other"));
     },
     "other=float[3,4], dims_self=(1,), dims_other=(1,)"},
    {"_trilinear(i1, i2, i3, expand1, expand2, expand3, sumdim, unroll_dim=1)", aten,
     [](const Args& a) { return trilinear(a); },
     "i2=float[3,4,2], i3=float[n,2], expand1=(1,3), expand2=(0,), expand3=(1,2), sumdim=(2,3)"},
    {"_cdist_forward(x1, x2, p, compute_mode)", aten, [](const Args& a) { return cdist_of(a); },
     "x2=float[3,4], p=3.0, compute_mode=None"},
    {"_euclidean_dist(x1, x2)", aten, [](const Args& a) { return cdist(a.tensor("x1"), a.tensor("x2")); },
     "x2=float[3,4]"},
    {"_pdist_forward(input, p=2.0)", aten, [](const Args& a) { return pdist(a.input(), a.real("p")); }},
};

}  // namespace

std::span<const Entry> products_entries() { return products_list; }

}  // namespace kiln::table
