#pragma once

// A `torch.nn.Module`. In Python a module may have several parents and stand twice in one, so the tree is
// made of these objects. Each has one of the library's modules, which holds its tensors and its mode.

#include <cstddef>
#include <functional>
#include <list>
#include <memory>
#include <string>

#include "binding.h"
#include "kiln/module.h"

namespace kiln::repl {

class ModuleObject : public Subclass, public std::enable_shared_from_this<ModuleObject> {
 public:
  using Make = std::function<std::shared_ptr<nn::Module>()>;
  using Describe = std::function<std::string(const ModuleObject&)>;

  /// Around a module of the library, whose class names it and whose children become its own. `make` gives
  /// another of the same structure, for a copy; without it, commands share the module.
  ModuleObject(std::shared_ptr<nn::Module> module, Make make);
  /// One that the library has no part in: a container, or a function with settings.
  explicit ModuleObject(std::string name, Describe describe = {});

  std::string type_name() const override { return name_; }
  std::string base_name() const override { return "Module"; }
  std::string class_name() const override { return "torch.nn." + name_; }
  std::string repr() const override;
  bool is_callable() const override { return true; }
  /// Runs `forward`, and then the hooks.
  Value call(Interpreter& interpreter, const Arguments& arguments) const override;

  std::optional<Value> attribute(Interpreter& interpreter, std::string_view name) const override;
  bool set_attribute(Interpreter& interpreter, std::string_view name, const Value& value) const override;
  std::vector<std::string> attribute_names() const override;

  // Of containers.
  std::optional<std::size_t> length() const override;
  Value get_item(const Value& index) const override;
  void set_item(const Value& index, const Value& item) const override;
  Iterator iterator() const override;

  std::shared_ptr<const Object> rehearsal_copy(const std::function<Value(const Value&)>& copy) const override;

  nn::Module& native() const { return *native_; }
  const Contents& children() const { return children_; }
  /// Whether the library's module of the parent owns this child, and calls it without the REPL.
  bool owns_child(std::size_t position) const { return position < owned_children_; }
  /// Adds or replaces one.
  void set_child(std::string_view name, const Value& child) const;
  /// Replaces all, and names them "0", "1" and so on.
  void set_numbered_children(const std::vector<Value>& modules) const;
  /// Adds or replaces a parameter or a buffer.
  void set_tensor(std::string_view name, const Value& tensor, bool is_parameter,
                  bool is_persistent = true) const;
  /// Gives the handle that removes it.
  Value add_forward_hook(const Value& hook) const;

  /// The constructor's arguments, and whatever else was assigned to it.
  mutable Contents settings;

 protected:
  /// By default the binding `TYPE.forward`.
  virtual Value forward(Interpreter& interpreter, const Arguments& arguments) const;

 private:
  bool is_list() const { return name_ == "Sequential" || name_ == "ModuleList"; }
  /// What indexing gives.
  std::vector<Value> items() const;
  void check_child(const Value& child) const;
  void check_new_name(std::string_view name) const;
  void copy_from(const ModuleObject& original, const std::function<Value(const Value&)>& copy) const;

  std::shared_ptr<nn::Module> native_;
  Make make_;
  std::string name_;
  Describe describe_;
  bool is_native_ = false;
  /// Whether it was made as part of another.
  bool is_part_ = false;
  std::size_t owned_children_ = 0;
  mutable Contents children_;
  /// A removed one is None.
  mutable std::list<Value> hooks_;
};

/// Calls `visit` with the dotted name of the module and of each descendant, parents first. One that stands at
/// several places is visited at each, unless `once`.
void walk_modules(const Value& module, bool once,
                  const std::function<void(const std::string& name, const Value& module)>& visit);

/// "a.b", or the one that is not empty.
std::string dotted(const std::string& prefix, const std::string& name);

const ModuleObject& module_argument(const Invocation& a, std::string_view name = "self");
/// Of a value that is known to be a module.
inline const ModuleObject& module_of(const Value& value) { return *object_as<ModuleObject>(value); }

/// The library's module of `self`.
template <class Kind>
Kind& native_argument(const Invocation& a) {
  auto* module = dynamic_cast<Kind*>(&module_argument(a).native());
  if (module == nullptr) throw ValueError("this " + module_argument(a).type_name() + " has no forward");
  return *module;
}

/// Adds `nn.SIGNATURE`, a layer of the library. Its arguments become attributes, but for `device` and
/// `dtype`, which convert it.
void add_layer(const std::string& signature, std::shared_ptr<nn::Module> (*build)(const Invocation&));

/// The 2 of "MaxPool2d".
inline int rank_in_name(std::string_view name) { return name[name.size() - 2] - '0'; }
/// Turns a setting that is one integer into a tuple of `count`.
void spread_setting(Contents& settings, std::string_view name, int count);

inline Value value_of(const nn::TensorSlot& slot) {
  return slot.is_parameter ? Value::parameter(*slot.tensor) : Value(*slot.tensor);
}

}  // namespace kiln::repl
