#include "launch/steps/composition.h"

#include <algorithm>
#include <unordered_map>

#include "core/errors.h"
#include "launch/steps/traits.h"

namespace kiln::launch {
namespace {

constexpr OpName compose_op = "joined";

struct Composed {
  DType dtype;
  /// Undefined for a table.
  jit::Expr expression{};
  std::string table{};
  /// Whether it depends on a reduction's total.
  bool is_total = false;
};

/// Rewrites one part's expressions in terms of the whole's values.
class Substitution {
 public:
  void set_value(const jit::Expr& variable, const jit::Expr& value) { values_[variable.node().text] = value; }
  void set_table(const std::string& name, const std::string& other) { tables_[name] = other; }

  jit::Expr operator()(const jit::Expr& expression) {
    const jit::Node& node = expression.node();
    if (node.arguments.empty()) {
      const auto found = values_.find(node.text);
      return found != values_.end() ? found->second : expression;
    }
    if (const auto found = done_.find(&node); found != done_.end()) return found->second;
    jit::Node copy = node;
    copy.arguments = (*this)(node.arguments);
    // A load names its table in its text.
    if (const std::size_t start = copy.text.find("context.t"); start != std::string::npos) {
      const std::size_t length = copy.text.find(',', start) - start;
      copy.text.replace(start, length, tables_.at(copy.text.substr(start, length)));
    }
    return done_[&node] = jit::Expr(std::move(copy));
  }

  jit::Exprs operator()(const jit::Exprs& expressions) {
    jit::Exprs rewritten;
    for (const jit::Expr& expression : expressions) rewritten.push_back((*this)(expression));
    return rewritten;
  }

 private:
  std::unordered_map<std::string, jit::Expr> values_;
  std::unordered_map<std::string, std::string> tables_;
  std::unordered_map<const jit::Node*, jit::Expr> done_;
};

class Composer {
 public:
  explicit Composer(RecipeBuilder& builder) : builder_(builder), whole_(builder.recipe()) {
    for (int i = 0; i < builder.argument_count(); ++i) {
      values_.push_back(builder.role(i) == Role::table
                            ? Composed{.dtype = builder.dtype(i), .table = builder.table(i).name}
                            : Composed{builder.dtype(i), builder.value(i)});
    }
  }

  void add(const Composition::Part& part) {
    const RecipeBuilder own({}, part.signature);
    if (own.argument_count() != static_cast<int>(part.arguments.size()))
      fail(compose_op, "{} takes {} arguments", part.definition->name, own.argument_count());
    Substitution substitute;
    bool is_total = false;
    for (int i = 0; i < own.argument_count(); ++i) {
      const Composed& given = value(part.arguments[i]);
      if (given.dtype != own.dtype(i) || given.expression.defined() == (own.role(i) == Role::table))
        fail(compose_op, "argument {} of {} is of another kind", i, part.definition->name);
      own.role(i) == Role::table ? substitute.set_table(own.table(i).name, given.table)
                                 : substitute.set_value(own.value(i), given.expression);
      is_total |= given.is_total;
    }
    if (traits_of(*part.definition, part.signature).moves_bits) {
      const Composed copied = value(part.arguments.at(0));
      return values_.push_back(copied);
    }

    const jit::Recipe recipe = make_recipe(*part.definition, part.signature);
    if (recipe.reduction) {
      if (whole_.reduction) fail(compose_op, "only one part may reduce");
      whole_.family = recipe.family;
      whole_.reduction = recipe.reduction;
      whole_.reduction->map = substitute(recipe.reduction->map);
      is_total = true;
    }
    const jit::Exprs results = substitute(recipe.results);
    for (const jit::Exprs& some : {substitute(recipe.effects), substitute(checks_in(recipe.results))})
      checks_.insert(checks_.end(), some.begin(), some.end());
    for (std::size_t i = 0; i < results.size(); ++i)
      values_.push_back({dtype_of(recipe.outputs[i]), cast(results[i], recipe.outputs[i]), {}, is_total});
  }

  void finish(const std::vector<int>& results) {
    for (const int result : results) {
      const Composed& found = value(result);
      if (!found.expression.defined() || found.is_total != whole_.reduction.has_value())
        fail(compose_op, "value {} cannot be a result", result);
      builder_.result(found.expression);
    }
    // A check stays although nothing uses the value that it guards.
    for (const jit::Expr& check : checks_) {
      const auto reaches = [&](const jit::Expr& result) { return depends_on(result, check); };
      if (std::none_of(whole_.results.begin(), whole_.results.end(), reaches)) builder_.effect(check);
    }
  }

 private:
  const Composed& value(int number) const {
    if (number >= static_cast<int>(values_.size())) fail(compose_op, "there is no value {}", number);
    return values_[number];
  }

  RecipeBuilder& builder_;
  jit::Recipe& whole_;
  std::vector<Composed> values_;
  jit::Exprs checks_;
};

}  // namespace

void compose(RecipeBuilder& builder, const Composition& composition) {
  Composer composer(builder);
  for (const Composition::Part& part : composition.parts) composer.add(part);
  composer.finish(composition.results);
}

}  // namespace kiln::launch
