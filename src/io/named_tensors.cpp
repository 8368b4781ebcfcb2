#include <fmt/core.h>

#include <algorithm>

#include "io/input.h"
#include "kiln/error.h"
#include "kiln/io.h"

namespace kiln {
namespace {

template <class Items>
auto first_not_before(Items& items, std::string_view name) {
  return std::partition_point(items.begin(), items.end(),
                              [name](const auto& item) { return item.first < name; });
}

bool by_name(const NamedTensors::Item& a, const NamedTensors::Item& b) { return a.first < b.first; }

}  // namespace

NamedTensors::NamedTensors(std::vector<Item> items) : items_(std::move(items)) {
  std::sort(items_.begin(), items_.end(), by_name);
  const auto repeat = std::adjacent_find(items_.begin(), items_.end(),
                                         [](const Item& a, const Item& b) { return a.first == b.first; });
  if (repeat != items_.end())
    throw Error("NamedTensors: the name " + io::excerpt(repeat->first) + " is repeated");
}

NamedTensors::NamedTensors(const NamedTensors& other)
    : items_(other.sorted()), unreadable_(other.unreadable_) {}

NamedTensors::NamedTensors(NamedTensors&& other) noexcept { *this = std::move(other); }

NamedTensors& NamedTensors::operator=(const NamedTensors& other) { return *this = NamedTensors(other); }

NamedTensors& NamedTensors::operator=(NamedTensors&& other) noexcept {
  items_ = std::exchange(other.items_, {});
  added_ = std::exchange(other.added_, {});
  unreadable_ = std::exchange(other.unreadable_, {});
  return *this;
}

const std::vector<NamedTensors::Item>& NamedTensors::sorted() const {
  const std::lock_guard lock(mutex_);
  if (added_.empty()) return items_;
  std::vector<Item> merged;
  merged.reserve(items_.size() + added_.size());
  auto next = items_.begin();
  while (!added_.empty()) {
    auto node = added_.extract(added_.begin());
    while (next != items_.end() && next->first < node.key()) merged.push_back(std::move(*next++));
    merged.emplace_back(std::move(node.key()), std::move(node.mapped()));
  }
  std::move(next, items_.end(), std::back_inserter(merged));
  return items_ = std::move(merged);
}

Tensor* NamedTensors::find(std::string_view name) const {
  const auto place = first_not_before(items_, name);
  if (place != items_.end() && place->first == name) return &place->second;
  const auto added = added_.find(name);
  return added == added_.end() ? nullptr : &added->second;
}

std::size_t NamedTensors::size() const {
  const std::lock_guard lock(mutex_);
  return items_.size() + added_.size();
}

bool NamedTensors::contains(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  return find(name) != nullptr || unreadable_.contains(name);
}

Tensor NamedTensors::operator[](std::string_view name) const {
  {
    const std::lock_guard lock(mutex_);
    if (const Tensor* found = find(name)) return *found;
  }
  if (const auto refused = unreadable_.find(name); refused != unreadable_.end()) throw Error(refused->second);

  // The names that sort beside it are the likeliest to have been meant.
  const std::vector<Item>& items = sorted();
  const auto place = first_not_before(items, name);
  std::string neighbours;
  if (place != items.begin()) neighbours += " " + io::excerpt(std::prev(place)->first);
  if (place != items.end()) neighbours += " " + io::excerpt(place->first);
  throw Error(fmt::format("NamedTensors: none of the {} tensors is named {}{}{}", items.size(),
                          io::excerpt(name), neighbours.empty() ? "" : "; nearest:", neighbours));
}

void NamedTensors::insert_or_assign(std::string name, Tensor tensor) {
  unreadable_.erase(name);
  if (Tensor* found = find(name)) {
    *found = std::move(tensor);
  } else {
    added_.emplace(std::move(name), std::move(tensor));
  }
}

void io::TensorCollector::add(const std::string& name, const std::function<Tensor()>& read) {
  if (tensors_.contains(name)) input_.refuse("it repeats the name " + excerpt(name));
  try {
    tensors_.insert_or_assign(name, read());
  } catch (const Unreadable& error) {
    tensors_.unreadable_.emplace(name, error.what());
  }
}

}  // namespace kiln
