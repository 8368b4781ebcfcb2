#include "launch/steps/traits.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "jit/fork_safe_mutex.h"
#include "jit/source.h"

namespace kiln::launch {
namespace {

/// A longer expression gains nothing from a neighbour, and would make a slow compile slower.
constexpr int max_joinable_cost = 400;

using KernelName = std::pair<const Definition*, Signature>;

struct HashKernelName {
  std::size_t operator()(const KernelName& name) const {
    return reinterpret_cast<std::uintptr_t>(name.first) ^ name.second.hash();
  }
};

Traits read_traits(const Definition& definition, const Signature& signature) {
  const jit::Recipe recipe = make_recipe(definition, signature);
  Traits traits{.reduces = recipe.reduction.has_value(), .cost = jit::element_cost(recipe)};
  jit::Exprs all = recipe.results;
  all.insert(all.end(), recipe.effects.begin(), recipe.effects.end());
  if (recipe.reduction) all.insert(all.end(), recipe.reduction->map.begin(), recipe.reduction->map.end());
  traits.may_fault = !checks_in(all).empty();

  const bool has_expressions = recipe.family == jit::map_family || recipe.family == jit::reduce_family;
  for (std::size_t t = 0; t < recipe.tables.size(); ++t) {
    const std::string mention = jit::table_of(recipe, t).name + ",";
    const auto writes = [&](const jit::Expr& effect) {
      return effect.node().text.find(mention) != std::string::npos;
    };
    if (!recipe.snippet.empty() || std::any_of(recipe.effects.begin(), recipe.effects.end(), writes))
      traits.written_tables |= std::uint64_t{1} << t;
  }
  traits.is_joinable = has_expressions && recipe.snippet.empty() && recipe.constants.empty() &&
                       traits.written_tables == 0 && !recipe.outputs.empty() && !definition.only_on &&
                       traits.cost <= max_joinable_cost && !(traits.may_fault && traits.reduces);
  traits.moves_bits =
      !recipe.outputs.empty() && recipe.outputs.back() != type_of(signature.dtype(signature.size() - 1));
  return traits;
}

}  // namespace

const Traits& traits_of(const Definition& definition, const Signature& signature) {
  static auto* const known = new std::unordered_map<KernelName, Traits, HashKernelName>;
  const KernelName name{&definition, signature};
  std::unique_lock lock(jit::fork_safe_mutex<Traits>());
  if (const auto found = known->find(name); found != known->end()) return found->second;
  // Making a joined recipe asks for the traits of its parts.
  lock.unlock();
  const Traits traits = read_traits(definition, signature);
  lock.lock();
  return known->emplace(name, traits).first->second;
}

jit::Exprs checks_in(const jit::Exprs& expressions) {
  jit::Exprs checks;
  jit::Exprs pending = expressions;
  std::unordered_set<const jit::Node*> seen;
  while (!pending.empty()) {
    const jit::Expr expression = std::move(pending.back());
    pending.pop_back();
    const jit::Node& node = expression.node();
    if (!seen.insert(&node).second) continue;
    if (node.kind == jit::Node::Kind::statement && node.text.find("fault") != std::string::npos)
      checks.push_back(expression);
    pending.insert(pending.end(), node.arguments.begin(), node.arguments.end());
  }
  return checks;
}

}  // namespace kiln::launch
