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

}  // namespace

NamedTensors::NamedTensors(std::vector<Item> items) : items_(std::move(items)) {
  std::sort(items_.begin(), items_.end(), [](const Item& a, const Item& b) { return a.first < b.first; });
  const auto repeat = std::adjacent_find(items_.begin(), items_.end(),
                                         [](const Item& a, const Item& b) { return a.first == b.first; });
  if (repeat != items_.end())
    throw Error("NamedTensors: the name " + io::excerpt(repeat->first) + " is repeated");
}

bool NamedTensors::contains(std::string_view name) const {
  const auto place = first_not_before(items_, name);
  return place != items_.end() && place->first == name;
}

Tensor NamedTensors::operator[](std::string_view name) const {
  const auto place = first_not_before(items_, name);
  if (place != items_.end() && place->first == name) return place->second;

  // The names that sort beside it are the likeliest to have been meant.
  std::string neighbours;
  if (place != items_.begin()) neighbours += " " + io::excerpt(std::prev(place)->first);
  if (place != items_.end()) neighbours += " " + io::excerpt(place->first);
  throw Error(fmt::format("NamedTensors: none of the {} tensors is named {}{}{}", items_.size(),
                          io::excerpt(name), neighbours.empty() ? "" : "; nearest:", neighbours));
}

void NamedTensors::insert_or_assign(std::string name, Tensor tensor) {
  const auto place = first_not_before(items_, name);
  if (place != items_.end() && place->first == name) {
    place->second = std::move(tensor);
  } else {
    items_.emplace(place, std::move(name), std::move(tensor));
  }
}

}  // namespace kiln
