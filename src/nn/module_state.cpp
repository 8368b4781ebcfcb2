// A module's state as named tensors.

#include <algorithm>
#include <unordered_set>

#include "core/overlap.h"
#include "io/input.h"
#include "kiln/autograd.h"
#include "kiln/creation.h"
#include "nn/members.h"
#include "nn/state.h"

namespace kiln::nn {
namespace {

/// Weights from before PyTorch 0.4.1 lack it, and PyTorch loads them all the same.
bool is_batch_count(std::string_view name) {
  return name.substr(name.rfind('.') + 1) == "num_batches_tracked";
}

std::string listed(std::string_view heading, const std::vector<std::string>& names,
                   const std::vector<std::string>& notes = {}) {
  if (names.empty()) return {};
  std::string text = fmt::format("\n  {} ({}): ", heading, names.size());
  for (std::size_t i = 0; i < names.size(); ++i)
    text += fmt::format("{}{}{}", i == 0 ? "" : ", ", io::excerpt(names[i]), notes.empty() ? "" : notes[i]);
  return text;
}

}  // namespace

std::vector<NamedTensors::Item> persistent_tensors(const Module& module) {
  std::vector<NamedTensors::Item> items;
  ModuleAccess::walk(module, [&](const std::string& prefix, const auto& members) {
    for (const auto* slots : {&members.parameters, &members.buffers}) {
      for (const NamedSlot& slot : *slots) {
        if (slot.is_persistent && slot.tensor.defined()) items.emplace_back(prefix + slot.name, slot.tensor);
      }
    }
  });
  return items;
}

Tensor StateCheck::take(const std::string& name, const Dims& shape, bool is_required) {
  taken_.push_back(name);
  Tensor found = state_.contains(name) ? state_[name] : Tensor();
  if (!found.defined()) {
    if (is_required) keys_.missing_keys.push_back(name);
    return {};
  }
  if (found.shape() == shape) return found;
  keys_.misshapen_keys.push_back(name);
  shapes_.push_back(fmt::format(" is {} and should be {}", to_string(found.shape()), to_string(shape)));
  return {};
}

IncompatibleKeys StateCheck::keys() const {
  const std::unordered_set<std::string_view> taken(taken_.begin(), taken_.end());
  IncompatibleKeys all = keys_;
  for (const auto& item : state_) {
    if (!taken.contains(item.first)) all.unexpected_keys.push_back(item.first);
  }
  for (const auto& item : state_.unreadable()) {
    if (!taken.contains(item.first)) all.unexpected_keys.push_back(item.first);
  }
  return all;
}

void StateCheck::refuse_misfit(OpName op, std::string_view subject, std::string_view target) const {
  const IncompatibleKeys all = keys();
  const std::string lists = listed("missing", all.missing_keys) + listed("extra", all.unexpected_keys) +
                            listed("misshapen", all.misshapen_keys, shapes_);
  if (!lists.empty()) fail(op, "{} does not fit {}, so nothing was loaded{}", subject, target, lists);
}

Tensor version_tensor(std::int64_t version) { return tensor(&version, 1, int64, {.device = Device()})[0]; }

void check_version(OpName op, std::string_view subject, std::string_view kind, const NamedTensors& state,
                   std::int64_t version) {
  const Tensor found = state.contains(version_name) ? state[version_name] : Tensor();
  if (!found.defined() || found.dim() != 0 || found.dtype() != int64)
    fail(op, "{} is not {}: it has no int64 named '{}'", subject, kind, version_name);
  if (found.item<std::int64_t>() != version) {
    fail(op, "{} has format version {}, and this kiln reads version {}; use the release that wrote it",
         subject, found.item(), version);
  }
}

ModuleLoad::ModuleLoad(OpName op, std::string_view subject, const Module& module, const NamedTensors& state,
                       bool strict) {
  const std::vector<NamedTensors::Item> targets = persistent_tensors(module);
  std::unordered_set<const TensorImpl*> given;
  std::unordered_set<const Storage*> storages;
  for (const auto& [name, target] : targets) {
    if (state.contains(name) && state[name].defined()) given.insert(&impl(target));
    storages.insert(impl(target).storage);
  }

  StateCheck check(state);
  for (const auto& [name, target] : targets) {
    // One name is enough for a tied tensor, and that is all that Python's safetensors writes.
    Tensor source = check.take(name, target.shape(), !given.contains(&impl(target)) && !is_batch_count(name));
    if (!source.defined()) continue;
    if (overlaps_itself(impl(target)))
      fail(op, "elements of the module's {} overlap in memory, so it cannot be written", io::excerpt(name));
    // A source in the module's own memory could be overwritten before its turn.
    if (storages.contains(impl(source).storage)) source = source.detach().clone();
    copies_.emplace_back(target, std::move(source));
  }
  if (strict) check.refuse_misfit(op, subject, "the module");
  skipped_ = check.keys();
}

IncompatibleKeys ModuleLoad::run() const {
  const NoGradGuard no_grad;
  for (const auto& [target, source] : copies_) target.copy_(source);
  return skipped_;
}

NamedTensors Module::state_dict() const {
  std::vector<NamedTensors::Item> items = persistent_tensors(*this);
  for (auto& item : items) item.second = item.second.detach();
  return NamedTensors(std::move(items));
}

IncompatibleKeys Module::load_state_dict(const NamedTensors& state, const LoadStateOptions& options) {
  return ModuleLoad("load_state_dict", "the state", *this, state, options.strict).run();
}

}  // namespace kiln::nn
