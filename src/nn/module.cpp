// Registering, listing, converting and printing.

#include <cxxabi.h>

#include <cstdlib>
#include <ostream>
#include <typeinfo>
#include <unordered_set>

#include "autograd/gradients.h"
#include "autograd/history.h"
#include "io/input.h"
#include "kiln/graph.h"
#include "kiln/layers/containers.h"
#include "nn/gradients.h"
#include "nn/members.h"

namespace kiln::nn {
namespace {

using Items = std::vector<std::pair<std::string, Tensor>>;

void check_name(OpName op, const Module& module, const std::string& name) {
  if (name.empty() || name.find('.') != std::string::npos)
    fail(op, "a name must not be empty or contain a dot, got {}", io::excerpt(name));
  if (ModuleAccess::members(module).names.contains(name))
    fail(op, "the module already has a member named {}", io::excerpt(name));
}

enum class Kind : std::uint8_t { parameters, buffers };

Items distinct_tensors(const Module& module, Kind kind) {
  Items items;
  std::unordered_set<const TensorImpl*> seen;
  ModuleAccess::walk(module, [&](const std::string& prefix, const auto& members) {
    for (const NamedSlot& slot : kind == Kind::parameters ? members.parameters : members.buffers) {
      if (slot.tensor.defined() && seen.insert(&impl(slot.tensor)).second)
        items.emplace_back(prefix + slot.name, slot.tensor);
    }
  });
  return items;
}

std::vector<Tensor> without_names(const Items& items) {
  std::vector<Tensor> tensors;
  tensors.reserve(items.size());
  for (const auto& item : items) tensors.push_back(item.second);
  return tensors;
}

Tensor converted(const Tensor& tensor, ToOptions options) {
  if (!tensor.is_floating_point()) options.dtype.reset();
  if (tensor.dim() != 4) options.memory_format = preserve_format;
  return tensor.to(options);
}

struct Conversion {
  Tensor tensor;
  Tensor data;
  Tensor gradient;
};

void install(const Conversion& conversion) {
  autograd::convert(conversion.tensor, conversion.data, conversion.gradient);
  if (!conversion.tensor.is_leaf()) autograd::set_history(impl(conversion.tensor), {});
}

/// Without namespaces and template arguments.
std::string class_name(const Module& module) {
  const char* mangled = typeid(module).name();
  const std::unique_ptr<char, void (*)(void*)> readable(
      abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr), std::free);
  std::string name;
  int depth = 0;
  for (const char letter : std::string_view(readable ? readable.get() : mangled)) {
    depth += static_cast<int>(letter == '<') - static_cast<int>(letter == '>');
    if (depth != 0 || letter == '>') continue;
    name += letter;
    if (letter == ':') name.clear();
  }
  return name;
}

std::string describe(const Module& module, const std::string& indent) {
  const auto& children = ModuleAccess::members(module).children;
  const std::string extra = module.extra_repr();
  if (children.empty() && extra.find('\n') == std::string::npos)
    return fmt::format("{}({})", class_name(module), extra);
  const std::string line = "\n" + indent + "  ";
  std::string text = class_name(module) + "(";
  if (!extra.empty()) text += line;
  for (const char letter : extra)
    text += letter == '\n' ? std::string_view(line) : std::string_view(&letter, 1);

  std::vector<std::string> described(children.size());
  for (std::size_t i = 0; i < children.size(); ++i)
    described[i] = describe(*children[i].second, line.substr(1));
  const bool joins_repeats = dynamic_cast<const detail::ListModule*>(&module) != nullptr;
  for (std::size_t first = 0, end = 1; first < children.size(); first = end++) {
    while (joins_repeats && end < children.size() && described[end] == described[first]) ++end;
    text += end - first == 1 ? fmt::format("{}({}): ", line, children[first].first)
                             : fmt::format("{}({}-{}): {} x ", line, first, end - 1, end - first);
    text += described[first];
  }
  return fmt::format("{}\n{})", text, indent);
}

}  // namespace

Module::Module() : members_(std::make_unique<Members>()) {}
Module::Module(Module&& other) noexcept = default;
Module::~Module() = default;

Tensor& Module::register_parameter(std::string name, Tensor tensor) {
  constexpr OpName op = "register_parameter";
  check_name(op, *this, name);
  if (tensor.defined() && !tensor.is_leaf()) {
    fail(op, "{} is the result of {} and not a leaf, so it would get no gradient; detach it",
         io::excerpt(name), tensor.grad_fn_name());
  }
  if (tensor.defined() && tensor.is_floating_point()) tensor.requires_grad_();
  members_->names.insert(name);
  return members_->parameters.emplace_back(NamedSlot{std::move(name), std::move(tensor)}).tensor;
}

Tensor& Module::register_buffer(std::string name, Tensor tensor, const BufferOptions& options) {
  check_name("register_buffer", *this, name);
  members_->names.insert(name);
  return members_->buffers.emplace_back(NamedSlot{std::move(name), std::move(tensor), options.persistent})
      .tensor;
}

Module& Module::adopt(std::string name, std::unique_ptr<Module> child) {
  constexpr OpName op = "register_module";
  check_name(op, *this, name);
  if (!child || !child->members_)
    fail(op, "the module {} is null, or has been moved from", io::excerpt(name));
  members_->names.insert(name);
  return *members_->children.emplace_back(std::move(name), std::move(child)).second;
}

Items Module::named_parameters() const { return distinct_tensors(*this, Kind::parameters); }
Items Module::named_buffers() const { return distinct_tensors(*this, Kind::buffers); }
std::vector<Tensor> Module::parameters() const { return without_names(named_parameters()); }
std::vector<Tensor> Module::buffers() const { return without_names(named_buffers()); }

std::vector<TensorSlot> Module::slots() {
  Members& members = ModuleAccess::members(*this);
  std::vector<TensorSlot> found;
  for (std::list<NamedSlot>* list : {&members.parameters, &members.buffers}) {
    for (NamedSlot& slot : *list)
      found.push_back({slot.name, &slot.tensor, list == &members.parameters, slot.is_persistent});
  }
  return found;
}

std::vector<std::pair<std::string, Module*>> Module::named_children() {
  std::vector<std::pair<std::string, Module*>> found;
  for (const auto& [name, child] : ModuleAccess::members(*this).children)
    found.emplace_back(name, child.get());
  return found;
}

std::vector<std::pair<std::string, Module*>> Module::named_modules() {
  std::vector<std::pair<std::string, Module*>> found{{"", this}};
  for (const auto& [name, child] : named_children()) {
    for (const auto& [path, module] : child->named_modules())
      found.emplace_back(path.empty() ? name : fmt::format("{}.{}", name, path), module);
  }
  return found;
}

Module& Module::train(bool mode) {
  const std::vector<Module*> all = modules();
  for (const Module* each : all) {
    const std::string& witness = each->members_->mode_witness;
    if (witness.empty() || each->is_training_ == mode) continue;
    fail(mode ? "train" : "eval",
         "the model was exported in {} mode, which its {} cannot leave; export it again after {}(), and let "
         "the two share_weights()",
         mode ? "eval" : "training", witness, mode ? "train" : "eval");
  }
  for (Module* each : all) each->is_training_ = mode;
  return *this;
}

Module& Module::to(const ToOptions& options) {
  if (options.dtype && !is_floating_point(*options.dtype))
    fail("to", "a module's dtype must be floating-point, got {}", *options.dtype);
  if (is_capturing()) fail("to", "converting a module cannot be captured in a graph; convert it first");
  const NoGradGuard no_grad;
  std::vector<std::vector<Tensor>> groups{parameters(), buffers()};
  std::vector<ConversionRules*> all_rules;
  ConversionRules::Choices choices;
  ModuleAccess::walk(*this, [&](const std::string& /*prefix*/, const Members& members) {
    if (!members.rules) return;
    all_rules.push_back(members.rules.get());
    groups.push_back(members.rules->constants());
    if (options.dtype) members.rules->choose_dtypes(*options.dtype, choices);
  });
  // All copies are made first, so that running out of memory leaves the module as it was.
  std::vector<Conversion> conversions;
  for (const std::vector<Tensor>& tensors : groups) {
    for (const Tensor& tensor : tensors) {
      ToOptions own = options;
      if (const auto chosen = choices.find(&impl(tensor)); chosen != choices.end())
        own.dtype = chosen->second;
      const Tensor data = converted(tensor, own);
      if (data.is_same(tensor)) continue;
      const Tensor gradient = tensor.grad();
      conversions.push_back({tensor, data, gradient.defined() ? converted(gradient, own) : gradient});
    }
  }
  for (const Conversion& conversion : conversions) install(conversion);
  for (ConversionRules* rules : all_rules) rules->follow(options);
  return *this;
}

void Module::zero_grad(bool set_to_none) const {
  const auto& members = ModuleAccess::members(*this);
  for (const NamedSlot& slot : members.parameters) {
    if (slot.tensor.defined()) clear_gradient(slot.tensor, set_to_none);
  }
  for (const auto& child : members.children) child.second->zero_grad(set_to_none);
}

Module& Module::requires_grad_(bool requires_grad) {
  for (const Tensor& parameter : parameters()) {
    if (parameter.is_floating_point()) parameter.requires_grad_(requires_grad);
  }
  return *this;
}

std::string Module::extra_repr() const { return {}; }

std::string to_string(const Module& module) { return describe(module, ""); }
std::ostream& operator<<(std::ostream& out, const Module& module) { return out << to_string(module); }

}  // namespace kiln::nn
