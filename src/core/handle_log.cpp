#include "core/handle_log.h"

#include <algorithm>

#include "core/capture.h"
#include "core/use_observer.h"

namespace kiln {
namespace {

using Origin = HandleUse::Origin;

bool capture_is_paused() { return Capture::active() == nullptr; }

}  // namespace

constinit std::atomic<int> Tensor::watchers{0};

void Tensor::note_move(const Tensor& source) const noexcept {
  HandleLog* log = HandleLog::of_thread();
  if (log == nullptr) return;
  log->note_read(source);
  log->note_assignment(source);
  log->note_made(*this);
}

void Tensor::note_assignment() const noexcept {
  if (HandleLog* log = HandleLog::of_thread()) log->note_assignment(*this);
}

void note_handle_read(const Tensor& handle) noexcept {
  if (HandleLog* log = HandleLog::of_thread()) log->note_read(handle);
  if (UseObserver* observer = handle.defined() ? UseObserver::active() : nullptr)
    observer->note_read(*TensorImpl::of(handle));
}

void note_handle_copied(const Tensor& handle, const Tensor& source) noexcept {
  HandleLog* log = HandleLog::of_thread();
  if (log == nullptr) return;
  log->note_read(source);
  log->note_made(handle);
}

void note_tensor_made(const Tensor& handle) noexcept {
  const Storage& storage = *TensorImpl::of(handle)->storage;
  if (UseObserver* observer = storage.is_unique() ? UseObserver::active() : nullptr)
    observer->note_made(storage);
  HandleLog* log = HandleLog::of_thread();
  if (log == nullptr) return;
  log->note_made(handle);
  log->note_made(*TensorImpl::of(handle));
}

HandleLog::HandleLog() { ++TensorImpl::watchers(); }

HandleLog::~HandleLog() {
  release_storages();
  uses_.clear();
  destroyed_.clear();
  --TensorImpl::watchers();
}

HandleLog* HandleLog::of_thread() {
  Capture* capture = backend::any_capture() ? Capture::of_thread() : nullptr;
  return capture == nullptr || !capture->watches_handles() || capture->handles.is_busy_ ? nullptr
                                                                                        : &capture->handles;
}

HandleUse* HandleLog::find(const Tensor& handle) {
  const auto entry = uses_.find(&handle);
  return entry == uses_.end() || entry->second.watch->handle == nullptr ? nullptr : &entry->second;
}

void HandleLog::retire(HandleUse& use) {
  if (use.origin == Origin::read && use.is_older && use.watch->handle == nullptr)
    destroyed_.push_back(std::move(use));
}

HandleUse& HandleLog::start(const Tensor& handle, Origin origin) {
  is_busy_ = true;
  const auto [entry, is_new] = uses_.try_emplace(&handle);
  if (!is_new) retire(entry->second);
  entry->second = {HandleWatch::of(handle), origin};
  is_busy_ = false;
  return entry->second;
}

HandleUse& HandleLog::start_with_read(const Tensor& handle) {
  const bool is_older = find(handle) == nullptr;
  HandleUse& use = start(handle, Origin::read);
  use.is_older = is_older;
  use.found = Placement::of(handle);
  use.found_tensor = TensorImpl::of(handle);
  if (use.found.defined()) found_storages_.emplace_back(use.found.storage)->retain();
  return use;
}

void HandleLog::note_read(const Tensor& handle) {
  const HandleUse* use = find(handle);
  if (capture_is_paused() || (use != nullptr && use->origin != Origin::aside)) return;
  handle.defined() ? start_with_read(handle) : start(handle, Origin::settled);
}

void HandleLog::note_assignment(const Tensor& handle) {
  HandleUse* use = find(handle);
  if (capture_is_paused()) {
    if (use == nullptr || use->origin != Origin::made) start(handle, Origin::aside);
    return;
  }
  if (use == nullptr || use->origin == Origin::aside) use = &start(handle, Origin::settled);
  use->is_assigned = true;
}

void HandleLog::note_made(const Tensor& handle) {
  start(handle, capture_is_paused() ? Origin::aside : Origin::made);
}

void HandleLog::note_made(const TensorImpl& tensor) {
  if (capture_is_paused()) {
    made_.erase(&tensor);
  } else {
    made_.insert(&tensor);
  }
}

void HandleLog::note_gradient(const Tensor& leaf, const Tensor& gradient, bool is_accumulated) {
  if (capture_is_paused() || made_.contains(TensorImpl::of(leaf))) return;
  HandleUse* use = find(gradient);
  if (use == nullptr || use->origin == Origin::aside) use = &start_with_read(gradient);
  use->is_accumulated |= is_accumulated;
  is_busy_ = true;
  use->leaf = leaf;
  is_busy_ = false;
}

void HandleLog::close(const std::function<bool(Storage&)>& is_used) {
  const auto decide = [&](HandleUse& use) {
    // No kernel reads an empty tensor, but `cache = cat({cache, x})` depends on it all the same.
    use.is_input = use.origin == Origin::read &&
                   (!use.found.defined() || use.found.is_empty() || is_used(*use.found.storage));
  };
  for (auto& entry : uses_) decide(entry.second);
  for (HandleUse& use : destroyed_) decide(use);
  release_storages();
}

void HandleLog::release_storages() {
  for (Storage* storage : std::exchange(found_storages_, {})) storage->release();
}

std::vector<HandleUse> HandleLog::take_uses() {
  std::vector<HandleUse> taken;
  // The tensors that handles of the step's own now hold, and the handles that views have to their bases.
  std::unordered_set<const TensorImpl*> passed_on;
  std::unordered_set<const Tensor*> bases;
  for (auto& [address, use] : uses_) {
    const Tensor* handle = use.watch->handle;
    if (handle == nullptr || !handle->defined()) continue;
    bases.insert(&TensorImpl::of(*handle)->base);
    if (use.origin != Origin::read && !made_.contains(TensorImpl::of(*handle)))
      passed_on.insert(TensorImpl::of(*handle));
  }
  for (auto& [address, use] : uses_) {
    if (use.watch->handle == nullptr) {
      retire(use);
    } else if (use.origin != Origin::made && !bases.contains(address)) {
      taken.push_back(std::move(use));
    }
  }
  for (HandleUse& use : destroyed_) {
    // A vector that grows moves its handles, which loses nothing.
    if (use.is_input && use.found.defined() && !passed_on.contains(use.found_tensor))
      taken.push_back(std::move(use));
  }
  uses_ = {};
  destroyed_ = {};
  made_ = {};
  return taken;
}

}  // namespace kiln
