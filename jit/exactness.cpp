#include "jit/exactness.h"

#include <algorithm>
#include <initializer_list>
#include <unordered_set>

namespace kiln::jit {
namespace {

bool same_text(const Expr& a, const Expr& b) { return a.node().text == b.node().text; }

bool is_among(const Expr& x, std::initializer_list<Expr> kinds) {
  return std::ranges::any_of(kinds, [&](const Expr& kind) { return same_text(x, kind); });
}

/// A value that is a bfloat16 whatever its arguments are.
bool is_bf16_source(const Expr& x, const Recipe& recipe) {
  const Expr zero = constant(0, Type::f32);
  if (is_among(x, {zero, constant(1, Type::f32), cast(zero, Type::bf16)})) return true;
  for (std::size_t i = 0; i < recipe.inputs.size(); ++i) {
    if (recipe.inputs[i].type == Type::bf16 && same_text(x, input_value(recipe, i))) return true;
  }
  for (std::size_t i = 0; i < recipe.tables.size(); ++i) {
    const Table table = table_of(recipe, i);
    if (table.type == Type::bf16 && is_among(x, {load(table, 0), load(table, 0, 1)})) return true;
  }
  return false;
}

}  // namespace

bool is_exact_bf16(const Expr& x, const Recipe& recipe) {
  const Expr any = constant(0, Type::f32);
  std::unordered_set<const Node*> seen;
  for (Exprs pending{x}; !pending.empty();) {
    const Expr next = pending.back();
    pending.pop_back();
    if (!seen.insert(&next.node()).second || is_bf16_source(next, recipe)) continue;
    const Exprs& arguments = next.node().arguments;
    if (same_text(next, where(1, any, any))) {
      pending.insert(pending.end(), arguments.begin() + 1, arguments.end());
    } else if (is_among(next,
                        {-any, abs(any), copysign(any, any), floor(any), ceil(any), trunc(any), rint(any)})) {
      pending.push_back(arguments.front());
    } else {
      return false;
    }
  }
  return true;
}

Expr with_sign_in_bits(const Expr& x) {
  const Expr any = constant(0, Type::f32);
  if (!is_among(x, {-any, abs(any)})) return x;
  Node node = x.node();
  node.text =
      same_text(x, -any) ? "from_bits(to_bits({}) ^ 0x80000000)" : "from_bits(to_bits({}) & 0x7fffffff)";
  return Expr(std::move(node));
}

}  // namespace kiln::jit
