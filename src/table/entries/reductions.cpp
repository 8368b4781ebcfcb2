// Reductions and scans.

#include "kiln/reductions.h"
#include "kiln/scans.h"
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

VarOptions spread_options(const Args& a) {
  VarOptions options{.keepdim = a.has("keepdim") && a.flag("keepdim")};
  if (a.has("unbiased")) options.correction = a.flag("unbiased") ? 1 : 0;
  if (a.has("correction")) options.correction = a.real("correction");
  return options;
}

Dims spread_dims(const Args& a) { return a.has("dim") ? a.dims("dim") : Dims(); }

Tensor deviation(const Args& a) {
  const Dims dims = spread_dims(a);
  return a.name() == "var" ? a.input().var(dims, spread_options(a)) : a.input().std(dims, spread_options(a));
}

std::vector<Tensor> deviation_and_mean(const Args& a) {
  const auto form = a.name() == "var_mean" ? var_mean : std_mean;
  const auto [spread, mean] = form(a.input(), spread_dims(a), spread_options(a));
  return {spread, mean};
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
    {"var_mean(input, unbiased: bool)", function, [](const Args& a) { return deviation_and_mean(a); },
     "unbiased=False"},
    {"var_mean(input, dim=None, *, correction=None, keepdim=False)", function,
     [](const Args& a) { return deviation_and_mean(a); }, "dim=1"},
    {"var_mean(input, dim, unbiased: bool=True, keepdim=False)", function,
     [](const Args& a) { return deviation_and_mean(a); }, "dim=1, keepdim=True"},
    {"std_mean(input, unbiased: bool)", function, [](const Args& a) { return deviation_and_mean(a); },
     "unbiased=False"},
    {"std_mean(input, dim=None, *, correction=None, keepdim=False)", function,
     [](const Args& a) { return deviation_and_mean(a); }, "dim=1"},
    {"std_mean(input, dim, unbiased: bool=True, keepdim=False)", function,
     [](const Args& a) { return deviation_and_mean(a); }, "dim=1, keepdim=True"},
    {"count_nonzero(input, dim=None)", function | method,
     [](const Args& a) { return count_nonzero(a.input(), a.optional_dims("dim")); },
     "input=index3[n,4], dim=1"},
    {"nansum(input, dim=None, keepdim=False, *, dtype=None)", function | method,
     [](const Args& a) {
       return nansum(a.input(), a.optional_dims("dim"), a.flag("keepdim"), {a.optional_dtype()});
     },
     "dim=1"},
    {"nanmean(input, dim=None, keepdim=False, *, dtype=None)", function | method,
     [](const Args& a) {
       return nanmean(a.input(), a.optional_dims("dim"), a.flag("keepdim"), {a.optional_dtype()});
     },
     "dim=1"},
    {"median(input)", function | method, [](const Args& a) { return median(a.input()); }},
    {"median(input, dim, keepdim=False)", function | method,
     [](const Args& a) { return median(a.input(), a.integer("dim"), a.flag("keepdim")); }, "dim=1"},
    {"aminmax(input, *, dim=None, keepdim=False)", function | method,
     [](const Args& a) {
       const MinMax ends = aminmax(a.input(), {a.optional_integer("dim"), a.flag("keepdim")});
       return Value({ends.min, ends.max}, {"min", "max"});
     },
     "dim=1"},
    {"trace(input)", function | method, [](const Args& a) { return trace(a.input()); }},
    {"sum_to_size(input, *size)", method, [](const Args& a) { return a.input().sum_to_size(a.dims("size")); },
     "size=(n,1)"},
    {"logsumexp(input, dim, keepdim=False)", function | method,
     [](const Args& a) { return a.input().logsumexp(a.dims("dim"), a.flag("keepdim")); }, "dim=1"},
    {"norm(input, p='fro', dim=None, keepdim=False, dtype=None)", function | method,
     [](const Args& a) {
       return a.input().norm(norm_order(a), a.optional_dims("dim"), a.flag("keepdim"), {a.optional_dtype()});
     },
     "dim=1"},
    {"linalg.vector_norm(input, ord=2, dim=None, keepdim=False, *, dtype=None)", function,
     [](const Args& a) {
       return linalg::vector_norm(a.input(), a.real("ord"), a.optional_dims("dim"), a.flag("keepdim"),
                                  {a.optional_dtype()});
     },
     "ord=3, dim=1"},
    {"linalg.matrix_norm(input, ord: str='fro', dim=(-2, -1), keepdim=False, *, dtype=None)", function,
     [](const Args& a) {
       return linalg::matrix_norm(a.input(), a.text("ord"), a.dims("dim"), a.flag("keepdim"),
                                  {a.optional_dtype()});
     }},
    {"linalg.matrix_norm(input, ord, dim=(-2, -1), keepdim=False, *, dtype=None)", function,
     [](const Args& a) {
       return linalg::matrix_norm(a.input(), a.real("ord"), a.dims("dim"), a.flag("keepdim"),
                                  {a.optional_dtype()});
     },
     "ord=1"},
    {"linalg.norm(input, ord: str, dim=None, keepdim=False, *, dtype=None)", function,
     [](const Args& a) {
       return linalg::matrix_norm(a.input(), a.text("ord"), listed_or_every_dim(a), a.flag("keepdim"),
                                  {a.optional_dtype()});
     },
     "ord='fro'"},
    {"linalg.norm(input, ord=None, dim=None, keepdim=False, *, dtype=None)", function,
     [](const Args& a) {
       return linalg::norm(a.input(), a.optional_real("ord"), a.optional_dims("dim"), a.flag("keepdim"),
                           {a.optional_dtype()});
     },
     "dim=1"},
    {"special_logsumexp(input, dim, keepdim=False)", aten,
     [](const Args& a) { return a.input().logsumexp(a.dims("dim"), a.flag("keepdim")); }, "dim=1"},
    {"_is_all_true(input)", aten, [](const Args& a) { return a.input().all(); }, "input=bool[n,4]"},
    {"_is_any_true(input)", aten, [](const Args& a) { return a.input().any(); }, "input=bool[n,4]"},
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
    {"cumprod(input, dim, *, dtype=None)", function | method | in_place,
     [](const Args& a) {
       const auto form = a.in_place() ? &Tensor::cumprod_ : &Tensor::cumprod;
       return (a.input().*form)(a.integer("dim"), {a.optional_dtype()});
     },
     "dim=1"},
    {"cummax(input, dim)", function | method,
     [](const Args& a) { return a.input().cummax(a.integer("dim")); }, "dim=1"},
    {"cummin(input, dim)", function | method,
     [](const Args& a) { return a.input().cummin(a.integer("dim")); }, "dim=0"},
    {"logcumsumexp(input, dim)", function | method,
     [](const Args& a) { return a.input().logcumsumexp(a.integer("dim")); }, "dim=1"},
    {"diff(input, n=1, dim=-1, prepend=None, append=None)", function | method,
     [](const Args& a) {
       return diff(a.input(), a.integer("n"), a.integer("dim"), a.optional_tensor("prepend"),
                   a.optional_tensor("append"));
     },
     "n=2, prepend=float[n,2]"},
};

}  // namespace

std::span<const Entry> reductions_entries() { return reductions_list; }

}  // namespace kiln::table
