#include <kiln/index.h>
#include <kiln/indexing.h>

#include "binding.h"

namespace kiln::repl {
namespace {

Tensor index_add(const Invocation& a) {
  const auto form = a.in_place() ? &Tensor::index_add_ : &Tensor::index_add;
  return (a.input().*form)(a.integer("dim"), a.tensor("index"), a.tensor("source"), {a.scalar("alpha")});
}

Tensor scatter(const Invocation& a, std::string_view values) {
  const auto form = a.in_place() ? &Tensor::scatter_ : &Tensor::scatter;
  return (a.input().*form)(a.integer("dim"), a.tensor("index"), a.operand(values));
}

Tensor scatter_add(const Invocation& a) {
  const auto form = a.in_place() ? &Tensor::scatter_add_ : &Tensor::scatter_add;
  return (a.input().*form)(a.integer("dim"), a.tensor("index"), a.tensor("src"));
}

Tensor index_put(const Invocation& a) {
  const std::vector<Tensor> tensors = a.tensors("indices");
  const std::vector<Index> indices(tensors.begin(), tensors.end());
  const Tensor target = a.in_place() ? a.input() : a.input().clone();
  return target.index_put_(indices, a.tensor("values"), a.flag("accumulate"));
}

Value nonzero(const Invocation& a) {
  if (!a.flag("as_tuple")) return a.input().nonzero();
  const Tensor input = a.input().dim() == 0 ? a.input().unsqueeze(0) : a.input();
  const std::vector<Tensor> coordinates = input.nonzero().unbind(1);
  return Value::sequence(Type::tuple, std::vector<Value>(coordinates.begin(), coordinates.end()));
}

Tensor pad(const Invocation& a) {
  const std::optional<Scalar> value = a.has("value") ? std::optional(a.scalar("value")) : std::nullopt;
  return kiln::pad(a.input(), a.dims("pad"), a.text("mode"), value);
}

const Family family{
    {"index_select(input, dim, index)", function | method,
     [](const Invocation& a) { return a.input().index_select(a.integer("dim"), a.tensor("index")); }},
    {"index_add(input, dim, index, source, *, alpha=1)", function | method | in_place,
     [](const Invocation& a) { return index_add(a); }},
    {"index_put(input, indices, values, accumulate=False)", function | method | in_place,
     [](const Invocation& a) { return index_put(a); }},
    {"gather(input, dim, index)", function | method,
     [](const Invocation& a) { return a.input().gather(a.integer("dim"), a.tensor("index")); }},
    {"scatter(input, dim, index, src)", function | method | in_place,
     [](const Invocation& a) { return scatter(a, "src"); }},
    {"scatter(input, dim, index, value)", function | method | in_place,
     [](const Invocation& a) { return scatter(a, "value"); }},
    {"scatter_add(input, dim, index, src)", function | method | in_place,
     [](const Invocation& a) { return scatter_add(a); }},
    {"masked_select(input, mask)", function | method,
     [](const Invocation& a) { return a.input().masked_select(a.tensor("mask")); }},
    {"nonzero(input, *, as_tuple=False)", function | method, [](const Invocation& a) { return nonzero(a); }},
    {"repeat_interleave(input, repeats, dim=None)", function | method,
     [](const Invocation& a) {
       return a.input().repeat_interleave(a.operand("repeats"), a.optional_integer("dim"));
     }},
    {"repeat_interleave(repeats)", function,
     [](const Invocation& a) { return repeat_interleave(a.tensor("repeats")); }},
    {"tril(input, diagonal=0)", function | method | in_place,
     [](const Invocation& a) {
       return (a.input().*(a.in_place() ? &Tensor::tril_ : &Tensor::tril))(a.integer("diagonal"));
     }},
    {"triu(input, diagonal=0)", function | method | in_place,
     [](const Invocation& a) {
       return (a.input().*(a.in_place() ? &Tensor::triu_ : &Tensor::triu))(a.integer("diagonal"));
     }},
    {"cumsum(input, dim, *, dtype=None)", function | method | in_place,
     [](const Invocation& a) {
       const auto form = a.in_place() ? &Tensor::cumsum_ : &Tensor::cumsum;
       return (a.input().*form)(a.integer("dim"), {a.optional_dtype()});
     }},
    {"sort(input, dim=-1, descending=False, *, stable=False)", function | method,
     [](const Invocation& a) { return a.input().sort(a.integer("dim"), a.flag("descending")); }},
    {"argsort(input, dim=-1, descending=False, *, stable=False)", function | method,
     [](const Invocation& a) { return a.input().argsort(a.integer("dim"), a.flag("descending")); }},
    {"topk(input, k, dim=-1, largest=True, sorted=True)", function | method,
     [](const Invocation& a) {
       return a.input().topk(a.integer("k"), a.integer("dim"), a.flag("largest"), a.flag("sorted"));
     }},
    {"pad(input, pad, mode='constant', value=None)", functional, [](const Invocation& a) { return pad(a); }},
    {"embedding(input, weight, padding_idx=None)", functional,
     [](const Invocation& a) {
       return embedding(a.input(), a.tensor("weight"), a.optional_integer("padding_idx"));
     }},
    {"one_hot(tensor, num_classes=-1)", functional,
     [](const Invocation& a) { return one_hot(a.tensor("tensor"), a.integer("num_classes")); }},
};

}  // namespace
}  // namespace kiln::repl
