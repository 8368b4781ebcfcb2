// Reading and writing by position, sorting and padding.

#include "kiln/indexing.h"
#include "kiln/index.h"
#include "table/entries/families.h"

namespace kiln::table {
namespace {

Tensor index_add(const Args& a) {
  const auto form = a.in_place() ? &Tensor::index_add_ : &Tensor::index_add;
  return (a.input().*form)(a.integer("dim"), a.tensor("index"), a.tensor("source"), {a.scalar("alpha")});
}

Tensor scatter(const Args& a, std::string_view values) {
  const auto form = a.in_place() ? &Tensor::scatter_ : &Tensor::scatter;
  return (a.input().*form)(a.integer("dim"), a.tensor("index"), a.operand(values));
}

Tensor scatter_add(const Args& a) {
  const auto form = a.in_place() ? &Tensor::scatter_add_ : &Tensor::scatter_add;
  return (a.input().*form)(a.integer("dim"), a.tensor("index"), a.tensor("src"));
}

Tensor index_put(const Args& a) {
  const std::vector<Tensor> tensors = a.tensors("indices");
  const std::vector<Index> indices(tensors.begin(), tensors.end());
  const Tensor target = a.in_place() ? a.input() : a.input().clone();
  return target.index_put_(indices, a.tensor("values"), a.flag("accumulate"));
}

Value nonzero(const Args& a) {
  if (!a.flag("as_tuple")) return a.input().nonzero();
  const Tensor input = a.input().dim() == 0 ? a.input().unsqueeze(0) : a.input();
  return input.nonzero().unbind(1);
}

Tensor pad(const Args& a) {
  const std::optional<Scalar> value = a.has("value") ? std::optional(a.scalar("value")) : std::nullopt;
  return kiln::pad(a.input(), a.dims("pad"), a.text("mode"), value);
}

constexpr Entry indexing_list[] = {
    {"index_select(input, dim, index)", function | method,
     [](const Args& a) { return a.input().index_select(a.integer("dim"), a.tensor("index")); },
     "dim=1, index=index4[3]"},
    {"index_add(input, dim, index, source, *, alpha=1)", function | method | in_place,
     [](const Args& a) { return index_add(a); }, "dim=1, index=index4[3], source=float[n,3]"},
    {"index_put(input, indices, values, accumulate=False)", function | method | in_place,
     [](const Args& a) { return index_put(a); },
     "input=float[4,n], indices=(index4[3],), values=float[3,n], accumulate=True"},
    {"gather(input, dim, index)", function | method,
     [](const Args& a) { return a.input().gather(a.integer("dim"), a.tensor("index")); },
     "dim=1, index=index4[n,2]"},
    {"scatter(input, dim, index, src)", function | method | in_place,
     [](const Args& a) { return scatter(a, "src"); }, "dim=1, index=index4[n,1], src=float[n,1]"},
    {"scatter(input, dim, index, value)", function | method | in_place,
     [](const Args& a) { return scatter(a, "value"); }, "dim=1, index=index4[n,2], value=2.5"},
    {"scatter_add(input, dim, index, src)", function | method | in_place,
     [](const Args& a) { return scatter_add(a); }, "dim=1, index=index4[n,2], src=float[n,2]"},
    {"masked_select(input, mask)", function | method,
     [](const Args& a) { return a.input().masked_select(a.tensor("mask")); }, "mask=bool[n,4]"},
    {"nonzero(input, *, as_tuple=False)", function | method, [](const Args& a) { return nonzero(a); },
     "input=bool[n,4]"},
    {"repeat_interleave(input, repeats, dim=None)", function | method,
     [](const Args& a) {
       return a.input().repeat_interleave(a.operand("repeats"), a.optional_integer("dim"));
     },
     "repeats=2, dim=1"},
    {"repeat_interleave(repeats)", function,
     [](const Args& a) { return repeat_interleave(a.tensor("repeats")); }, "repeats=int[n]"},
    {"tril(input, diagonal=0)", function | method | in_place,
     [](const Args& a) {
       return (a.input().*(a.in_place() ? &Tensor::tril_ : &Tensor::tril))(a.integer("diagonal"));
     }},
    {"triu(input, diagonal=0)", function | method | in_place,
     [](const Args& a) {
       return (a.input().*(a.in_place() ? &Tensor::triu_ : &Tensor::triu))(a.integer("diagonal"));
     }},
    {"sort(input, dim=-1, descending=False, *, stable=False)", function | method,
     [](const Args& a) { return a.input().sort(a.integer("dim"), a.flag("descending")); }},
    {"argsort(input, dim=-1, descending=False, *, stable=False)", function | method,
     [](const Args& a) { return a.input().argsort(a.integer("dim"), a.flag("descending")); }},
    {"topk(input, k, dim=-1, largest=True, sorted=True)", function | method,
     [](const Args& a) {
       return a.input().topk(a.integer("k"), a.integer("dim"), a.flag("largest"), a.flag("sorted"));
     },
     "k=2"},
    {"pad(input, pad, mode='constant', value=None)", functional, [](const Args& a) { return pad(a); },
     "pad=(1,2)"},
    {"embedding(input, weight, padding_idx=None)", functional,
     [](const Args& a) {
       return embedding(a.input(), a.tensor("weight"), a.optional_integer("padding_idx"));
     },
     "input=index4[n], weight=float[4,3]"},
    {"one_hot(tensor, num_classes=-1)", functional,
     [](const Args& a) { return one_hot(a.tensor("tensor"), a.integer("num_classes")); },
     "tensor=index4[n], num_classes=4"},
};

}  // namespace

std::span<const Entry> indexing_entries() { return indexing_list; }

}  // namespace kiln::table
