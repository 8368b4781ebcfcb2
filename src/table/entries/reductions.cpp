// Reductions and scans.

#include "table/entries/families.h"

namespace kiln::table {
namespace {

/// `all` and `any` read an empty list as no dimension, so None has to be spelled out.
Dims listed_or_every_dim(const Args& a) {
  if (a.has("dim")) return a.dims("dim");
  Dims dims;
  for (std::int64_t dim = 0; dim < a.input().dim(); ++dim) dims.push_back(dim);
  return dims;
}

Tensor deviation(const Args& a) {
  VarOptions options{.keepdim = a.has("keepdim") && a.flag("keepdim")};
  if (a.has("unbiased")) options.correction = a.flag("unbiased") ? 1 : 0;
  if (a.has("correction")) options.correction = a.real("correction");
  const Dims dims = a.has("dim") ? a.dims("dim") : Dims();
  return a.name() == "var" ? a.input().var(dims, options) : a.input().std(dims, options);
}

double norm_order(const Args& a) {
  if (!a.value("p").is(Kind::string)) return a.optional_real("p").value_or(2);
  if (a.text("p") != "fro") a.refuse("p", "a number or 'fro'");
  return 2;
}

constexpr Entry reductions_list[] = {
    {"sum(input, dim=None, keepdim=False, *, dtype=None)", function | method,
     [](const Args& a) {
       return a.input().sum(a.optional_dims("dim"), a.flag("keepdim"), {a.optional_dtype()});
     },
     "dim=1"},
    {"mean(input, dim=None, keepdim=False, *, dtype=None)", function | method,
     [](const Args& a) {
       return a.input().mean(a.optional_dims("dim"), a.flag("keepdim"), {a.optional_dtype()});
     },
     "dim=1"},
    {"prod(input, dim=None, keepdim=False, *, dtype=None)", function | method,
     [](const Args& a) {
       return a.input().prod(a.optional_dims("dim"), a.flag("keepdim"), {a.optional_dtype()});
     },
     "dim=1"},
    {"amax(input, dim=(), keepdim=False)", function | method,
     [](const Args& a) { return a.input().amax(a.optional_dims("dim"), a.flag("keepdim")); }, "dim=1"},
    {"amin(input, dim=(), keepdim=False)", function | method,
     [](const Args& a) { return a.input().amin(a.optional_dims("dim"), a.flag("keepdim")); }, "dim=1"},
    {"max(input)", function | method, [](const Args& a) { return a.input().max(); }},
    {"max(input, other: Tensor)", function | method,
     [](const Args& a) { return a.input().max(a.tensor("other")); }},
    {"max(input, dim: int, keepdim=False)", function | method,
     [](const Args& a) { return a.input().max(a.integer("dim"), a.flag("keepdim")); }, "dim=1"},
    {"min(input)", function | method, [](const Args& a) { return a.input().min(); }},
    {"min(input, other: Tensor)", function | method,
     [](const Args& a) { return a.input().min(a.tensor("other")); }},
    {"min(input, dim: int, keepdim=False)", function | method,
     [](const Args& a) { return a.input().min(a.integer("dim"), a.flag("keepdim")); }, "dim=1"},
    {"argmax(input, dim=None, keepdim=False)", function | method,
     [](const Args& a) { return a.input().argmax(a.optional_integer("dim"), a.flag("keepdim")); }, "dim=1"},
    {"argmin(input, dim=None, keepdim=False)", function | method,
     [](const Args& a) { return a.input().argmin(a.optional_integer("dim"), a.flag("keepdim")); }, "dim=1"},
    {"all(input, dim=None, keepdim=False)", function | method,
     [](const Args& a) { return a.input().all(listed_or_every_dim(a), a.flag("keepdim")); },
     "input=bool[n,4], dim=1"},
    {"any(input, dim=None, keepdim=False)", function | method,
     [](const Args& a) { return a.input().any(listed_or_every_dim(a), a.flag("keepdim")); },
     "input=bool[n,4], dim=1"},
    {"var(input, unbiased: bool)", function | method, [](const Args& a) { return deviation(a); },
     "unbiased=False"},
    {"var(input, dim=None, *, correction=None, keepdim=False)", function | method,
     [](const Args& a) { return deviation(a); }, "dim=1"},
    {"var(input, dim, unbiased: bool=True, keepdim=False)", function | method,
     [](const Args& a) { return deviation(a); }, "dim=1"},
    {"std(input, unbiased: bool)", function | method, [](const Args& a) { return deviation(a); },
     "unbiased=False"},
    {"std(input, dim=None, *, correction=None, keepdim=False)", function | method,
     [](const Args& a) { return deviation(a); }, "dim=1"},
    {"std(input, dim, unbiased: bool=True, keepdim=False)", function | method,
     [](const Args& a) { return deviation(a); }, "dim=1"},
    {"sum_to_size(input, *size)", method, [](const Args& a) { return a.input().sum_to_size(a.dims("size")); },
     "size=(n,1)"},
    {"logsumexp(input, dim, keepdim=False)", function | method,
     [](const Args& a) { return a.input().logsumexp(a.dims("dim"), a.flag("keepdim")); }, "dim=1"},
    {"norm(input, p='fro', dim=None, keepdim=False, dtype=None)", function | method,
     [](const Args& a) {
       return a.input().norm(norm_order(a), a.optional_dims("dim"), a.flag("keepdim"), {a.optional_dtype()});
     },
     "dim=1"},
    {"equal(input, other)", function | method,
     [](const Args& a) { return a.input().equal(a.tensor("other")); }},
    {"allclose(input, other, rtol=1e-5, atol=1e-8, equal_nan=False)", function | method,
     [](const Args& a) {
       return a.input().allclose(a.tensor("other"), a.real("rtol"), a.real("atol"), a.flag("equal_nan"));
     }},
    {"cumsum(input, dim, *, dtype=None)", function | method | in_place,
     [](const Args& a) {
       const auto form = a.in_place() ? &Tensor::cumsum_ : &Tensor::cumsum;
       return (a.input().*form)(a.integer("dim"), {a.optional_dtype()});
     },
     "dim=1"},
};

}  // namespace

std::span<const Entry> reductions_entries() { return reductions_list; }

}  // namespace kiln::table
