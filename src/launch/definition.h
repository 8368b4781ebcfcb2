#pragma once

// A definition turns a signature into a recipe. It runs only when a kernel is not in memory, and needs no
// tensor and no device, so that a bundle can be built from names and signatures alone.

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "jit/recipe.h"
#include "jit/target.h"
#include "launch/signature.h"

namespace kiln::launch {

/// Holds a recipe whose arguments have been declared from the signature. Arguments are numbered in the order
/// in which the `Call` gave them, outputs aside.
class RecipeBuilder {
 public:
  RecipeBuilder(std::string name, const Signature& signature);

  int argument_count() const { return static_cast<int>(arguments_.size()); }
  Role role(int argument) const { return at(argument).role; }
  DType dtype(int argument) const { return at(argument).dtype; }
  /// The value of an input, a number or a counter.
  jit::Expr value(int argument) const;
  /// The same, converted to the type in which `promoted()` computes.
  jit::Expr promoted_value(int argument) const { return cast(value(argument), compute_type()); }
  jit::Table table(int argument) const;

  DType promoted() const { return signature_.promoted(); }
  jit::Type compute_type() const { return jit::compute_type(type_of(promoted())); }
  std::int32_t attribute(int i) const { return signature_.attribute(i); }

  /// Adds the next output's value, which is converted to that output's dtype.
  void result(const jit::Expr& value) { recipe_.results.push_back(value); }
  /// Adds a `jit::store`, `jit::accumulate` or `jit::require`.
  void effect(const jit::Expr& effect) { recipe_.effects.push_back(effect); }

  using Combine = jit::Exprs (*)(const jit::Exprs& a, const jit::Exprs& b);
  /// Makes this a reduction of `values`, and returns the totals, from which to make the results.
  jit::Exprs reduce(jit::Exprs values, jit::Exprs identity, Combine combine);
  /// The commonest: each value is summed.
  jit::Exprs sum(jit::Exprs values);

  jit::Recipe& recipe() { return recipe_; }

 private:
  struct Argument {
    Role role;
    DType dtype;
    /// Its place among the recipe's inputs, numbers or tables.
    std::size_t index;
  };

  const Argument& at(int argument) const;

  Signature signature_;
  std::vector<Argument> arguments_;
  jit::Recipe recipe_;
};

/// Definitions are constants that need no constructor or destructor, so operations work before and after
/// `main`.
struct Definition {
  /// The operation, as errors and manifests name it.
  std::string_view name;
  /// Which of the operation's kernels this is, such as "floor" for div; empty for its main one.
  std::string_view part{};
  void (*build)(RecipeBuilder& builder, const void* data) = nullptr;
  const void* data = nullptr;
  /// Names a quicker kernel that stands in for the definition of the same name and part, with the same
  /// signature, when a number has a special value. A manifest leaves this out, and a bundle holds them all.
  std::string_view shortcut{};
  /// Adds ".backward" to the full name.
  bool is_backward = false;
  /// For a definition made at run time: all that its kind's `Reader` needs to make it again.
  std::string_view kind{};
  std::string_view text{};
  /// Set when its kernel exists for one platform only.
  std::optional<jit::Platform> only_on{};
  /// The kernels that the operation runs instead of this one, or beside it, at other shapes or layouts. A
  /// bundle that holds this one holds them too, and theirs. They are lines of a manifest, separated by '\n',
  /// in which `{0}`, `{1}` and so on are the dtypes in this kernel's signature, and `{compute}` is the dtype
  /// in which its promoted one computes.
  std::string_view companions{};

  constexpr Definition with_companions(std::string_view lines) const {
    Definition copy = *this;
    copy.companions = lines;
    return copy;
  }
};

/// A definition whose recipe a plain function builds.
template <void (*Build)(RecipeBuilder&)>
constexpr Definition define(std::string_view name, std::string_view part = {},
                            std::string_view shortcut = {}) {
  return {.name = name,
          .part = part,
          .build = [](RecipeBuilder& builder, const void*) { Build(builder); },
          .shortcut = shortcut};
}

/// "mul" or "mul.backward".
std::string full_name(const Definition& definition);

/// Throws `std::runtime_error` when the signature does not suit the definition.
jit::Recipe make_recipe(const Definition& definition, const Signature& signature);

/// Every definition of the library is listed in one of these, at namespace scope in its file.
struct Registration {
  Registration(std::initializer_list<const Definition*> definitions);
};

/// The registered definition of that full name, and its shortcuts.
std::vector<const Definition*> find_definitions(std::string_view name);

/// Makes a definition from the `text` in a manifest, or throws `kiln::Error`. For one text it always returns
/// the same object, which is never destroyed, and which is the one that a run uses.
using Reader = const Definition& (*)(std::string_view text);

/// Every kind of definition that is made at run time has one of these, at namespace scope.
struct ReaderRegistration {
  ReaderRegistration(std::string_view kind, Reader reader);
};

const Definition& read_definition(std::string_view kind, std::string_view text);

}  // namespace kiln::launch
