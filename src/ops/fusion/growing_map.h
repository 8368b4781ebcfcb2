#pragma once

#include <atomic>
#include <utility>

namespace kiln::ops::fusion {

/// A few values by key, in a list that only grows at the front, so that reading it takes no lock.
template <class Key, class Value>
class GrowingMap {
 public:
  GrowingMap() = default;
  GrowingMap(const GrowingMap&) = delete;
  GrowingMap& operator=(const GrowingMap&) = delete;
  ~GrowingMap() {
    for (const Item* item = first_; item != nullptr;) delete std::exchange(item, item->next);
  }

  /// Two threads may both make the value, which is harmless.
  template <class Make>
  const Value& find_or_add(const Key& key, const Make& make) const {
    for (const Item* item = first_.load(std::memory_order_acquire); item != nullptr; item = item->next) {
      if (item->key == key) return item->value;
    }
    Item* const made = new Item{key, make(), nullptr};
    while (!first_.compare_exchange_weak(made->next, made, std::memory_order_acq_rel)) {
    }
    return made->value;
  }

 private:
  struct Item {
    Key key;
    Value value;
    const Item* next;
  };

  mutable std::atomic<const Item*> first_{nullptr};
};

}  // namespace kiln::ops::fusion
