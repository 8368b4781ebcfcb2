#include "launch/definition.h"

#include "core/errors.h"
#include "jit/variant.h"

namespace kiln::launch {
namespace {

std::vector<const Definition*>& registered() {
  static auto* definitions = new std::vector<const Definition*>;
  return *definitions;
}

std::vector<std::pair<std::string_view, Reader>>& readers() {
  static auto* kinds = new std::vector<std::pair<std::string_view, Reader>>;
  return *kinds;
}

template <class T>
std::size_t append(std::vector<T>& list, T item) {
  list.push_back(item);
  return list.size() - 1;
}

jit::Exprs add_fields(const jit::Exprs& a, const jit::Exprs& b) {
  jit::Exprs sums;
  for (std::size_t i = 0; i < a.size(); ++i) sums.push_back(a[i] + b[i]);
  return sums;
}

}  // namespace

RecipeBuilder::RecipeBuilder(std::string name, const Signature& signature) : signature_(signature) {
  recipe_.name = std::move(name);
  for (int slot = 0; slot < signature.size(); ++slot) {
    const Role role = signature.role(slot);
    const DType dtype = signature.dtype(slot);
    const jit::Type type = type_of(dtype);
    if (role == Role::output) {
      recipe_.outputs.push_back(type);
    } else if (!recipe_.outputs.empty()) {
      fail(recipe_.name, "an argument follows an output");
    } else if (role == Role::number) {
      arguments_.push_back({role, dtype, append(recipe_.numbers, type)});
    } else if (role == Role::table) {
      arguments_.push_back({role, dtype, append(recipe_.tables, type)});
    } else {
      arguments_.push_back({role, dtype, append(recipe_.inputs, jit::Input{type, role == Role::counter})});
    }
  }
  if (operand_count(recipe_) > jit::max_operands)
    fail(recipe_.name, "a kernel takes at most {} tensors", jit::max_operands);
}

const RecipeBuilder::Argument& RecipeBuilder::at(int argument) const {
  if (argument < 0 || argument >= argument_count()) fail(recipe_.name, "argument {} is missing", argument);
  return arguments_[argument];
}

jit::Expr RecipeBuilder::value(int argument) const {
  const Argument& found = at(argument);
  if (found.role == Role::table) fail(recipe_.name, "argument {} cannot be a table", argument);
  return found.role == Role::number ? number_value(recipe_, found.index) : input_value(recipe_, found.index);
}

jit::Table RecipeBuilder::table(int argument) const {
  if (role(argument) != Role::table) fail(recipe_.name, "argument {} must be a table", argument);
  return table_of(recipe_, at(argument).index);
}

jit::Exprs RecipeBuilder::reduce(jit::Exprs values, jit::Exprs identity, Combine combine) {
  jit::Exprs left;
  jit::Exprs right;
  for (std::size_t field = 0; field < values.size(); ++field) {
    const jit::Type type = values[field].type();
    identity.at(field) = cast(identity.at(field), type);
    left.push_back(left_accumulator(field, type));
    right.push_back(right_accumulator(field, type));
  }
  recipe_.family = jit::reduce_family;
  recipe_.reduction = {std::move(identity), std::move(values), combine(left, right)};
  return left;
}

jit::Exprs RecipeBuilder::sum(jit::Exprs values) {
  jit::Exprs zeros(values.size(), 0);
  return reduce(std::move(values), std::move(zeros), add_fields);
}

std::string full_name(const Definition& definition) {
  std::string name(definition.name);
  if (!definition.part.empty()) name.append(".").append(definition.part);
  return definition.is_backward ? name + ".backward" : name;
}

jit::Recipe make_recipe(const Definition& definition, const Signature& signature) {
  std::string name = full_name(definition);
  if (!definition.shortcut.empty()) name.append("[").append(definition.shortcut).append("]");
  RecipeBuilder builder(name + to_string(signature), signature);
  definition.build(builder, definition.data);
  jit::Recipe& recipe = builder.recipe();
  if (recipe.results.size() != recipe.outputs.size()) {
    fail(recipe.name, "the operation has {} results", recipe.results.size());
  }
  // A manifest can ask for a gradient that the operation does not have.
  for (const jit::Expr& result : recipe.results) {
    if (!result.defined()) fail(recipe.name, "the operation has no such result");
  }
  return std::move(recipe);
}

Registration::Registration(std::initializer_list<const Definition*> definitions) {
  registered().insert(registered().end(), definitions);
}

std::vector<const Definition*> find_definitions(std::string_view name) {
  std::vector<const Definition*> found;
  for (const Definition* definition : registered()) {
    if (name.starts_with(definition->name) && full_name(*definition) == name) found.push_back(definition);
  }
  return found;
}

ReaderRegistration::ReaderRegistration(std::string_view kind, Reader reader) {
  readers().emplace_back(kind, reader);
}

const Definition& read_definition(std::string_view kind, std::string_view text) {
  for (const auto& [known, reader] : readers()) {
    if (known == kind) return reader(text);
  }
  fail(kind, "this kiln has no such kind of kernel");
}

}  // namespace kiln::launch
