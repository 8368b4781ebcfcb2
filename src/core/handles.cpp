#include "core/handles.h"

#include <array>
#include <unordered_map>

namespace kiln {
namespace {

using Watches = std::unordered_map<const Tensor*, std::weak_ptr<HandleWatch>>;

/// Never destroyed, since static tensors may outlive it.
Watches& watches() {
  static auto* const all = new Watches;
  return *all;
}

/// How many watched addresses share each hash, so that nearly every other handle dies without the lock.
constinit std::array<std::atomic<std::uint32_t>, 1 << 16> watch_counts{};

std::atomic<std::uint32_t>& watch_count(const Tensor* handle) {
  return watch_counts[(reinterpret_cast<std::uintptr_t>(handle) * 0x9e3779b97f4a7c15) >> 48];
}

void erase_watch(Watches::iterator entry) {
  --watch_count(entry->first);
  watches().erase(entry);
}

template <class Other>
bool is_same_place(const Placement& a, const Other& b) {
  if (a.dtype != b.dtype || a.shape != b.shape) return false;
  if (a.is_empty()) return true;
  for (int d = 0; d < a.shape.size(); ++d) {
    if (a.shape[d] != 1 && a.strides[d] != b.strides[d]) return false;
  }
  return a.storage == b.storage && a.offset == b.offset;
}

}  // namespace

Placement Placement::of(const Tensor& tensor) {
  const TensorImpl* self = TensorImpl::of(tensor);
  if (self == nullptr) return {};
  return {self->storage, self->offset, self->dtype, self->shape, self->strides};
}

bool Placement::operator==(const Placement& other) const {
  return defined() && other.defined() ? is_same_place(*this, other) : defined() == other.defined();
}

bool Placement::is_that_of(const Tensor& tensor) const {
  return defined() && tensor.defined() ? is_same_place(*this, *TensorImpl::of(tensor))
                                       : defined() == tensor.defined();
}

Tensor Placement::view() const {
  if (!defined()) return {};
  auto* result = new TensorImpl(storage, dtype, shape, strides, offset, product(shape));
  storage->retain();
  return result->adopt();
}

std::recursive_mutex& HandleWatch::mutex() {
  static auto* const only = new std::recursive_mutex;
  return *only;
}

std::shared_ptr<HandleWatch> HandleWatch::of(const Tensor& handle) {
  const std::lock_guard lock(mutex());
  const auto [entry, is_new] = watches().try_emplace(&handle);
  if (is_new) ++watch_count(&handle);
  std::shared_ptr<HandleWatch> watch = entry->second.lock();
  // Only a handle that the step assigned, and which is thus not const, is ever written through it.
  if (!watch) entry->second = watch = std::make_shared<HandleWatch>(const_cast<Tensor*>(&handle));
  return watch;
}

void HandleWatch::withdraw(const Tensor& handle) noexcept {
  if (watch_count(&handle).load(std::memory_order_relaxed) == 0) return;
  const std::lock_guard lock(mutex());
  const auto entry = watches().find(&handle);
  if (entry == watches().end()) return;
  if (const std::shared_ptr<HandleWatch> watch = entry->second.lock()) watch->handle = nullptr;
  erase_watch(entry);
}

HandleWatch::~HandleWatch() {
  const std::lock_guard lock(mutex());
  // Another thread may have put a new watch in this one's place already.
  const auto entry = watches().find(handle.load());
  if (entry != watches().end() && entry->second.expired()) erase_watch(entry);
}

}  // namespace kiln
