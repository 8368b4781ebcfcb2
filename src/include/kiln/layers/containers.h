#pragma once

// Modules that hold other modules, or parameters.

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kiln/module.h"

namespace kiln::nn {
namespace detail {

/// Where `index` is among `count` items. A negative one counts from the end.
KILN_API std::size_t checked_position(const char* container, std::int64_t index, std::size_t count);
[[noreturn]] KILN_API void throw_no_module(std::string_view name);

/// A container's items in order, as references.
template <class Item>
class Items {
 public:
  class Iterator {
   public:
    using value_type = Item;
    using difference_type = std::ptrdiff_t;

    Iterator() = default;
    explicit Iterator(Item* const* place) : place_(place) {}

    Item& operator*() const { return **place_; }
    Item* operator->() const { return *place_; }
    Iterator& operator++() { return *this = Iterator(place_ + 1); }
    Iterator operator++(int) { return Iterator(place_++); }
    bool operator==(const Iterator&) const = default;

   private:
    Item* const* place_ = nullptr;
  };

  std::size_t size() const { return items_.size(); }
  bool empty() const { return items_.empty(); }
  Iterator begin() const { return Iterator(items_.data()); }
  Iterator end() const { return Iterator(items_.data() + size()); }

 protected:
  Item& item_at(const char* container, std::int64_t index) const {
    return *items_[checked_position(container, index, size())];
  }
  /// Call it before registering, so that `add_item` cannot fail afterwards.
  void make_room() {
    if (size() == items_.capacity()) items_.reserve(2 * size() + 1);
  }
  template <class Added>
  Added& add_item(Added& item) {
    items_.push_back(&item);
    return item;
  }

 private:
  std::vector<Item*> items_;
};

/// Its children that print alike are printed once, with their count.
class KILN_API ListModule : public Module {};

}  // namespace detail

// In each container, `append` or `insert` takes a module or a `std::unique_ptr` to one, and returns a
// reference of the module's own type. A negative index counts from the end. `register_module` is hidden,
// since a child that was only registered would have no place in the order.

/// Applies its layers in order, and names them "0", "1" and so on. Without any it returns its input.
class KILN_API Sequential : public Layer, public detail::Items<Layer> {
 public:
  template <std::derived_from<Layer>... Layers>
  explicit Sequential(Layers... layers) {
    (append(std::move(layers)), ...);
  }
  Sequential(Sequential&&) noexcept = default;

  template <class Child>
  auto& append(Child layer) {
    return append(std::to_string(size()), std::move(layer));
  }
  template <class Child>
  auto& append(const std::string& name, Child layer) {
    make_room();
    return add_item(register_module(name, std::move(layer)));
  }

  Layer& operator[](std::int64_t index) const { return item_at("Sequential", index); }

  Tensor forward(const Tensor& input) const override;

 private:
  using Module::register_module;
};

/// Modules named "0", "1" and so on, which indexing and `for` give as `Item&`.
template <std::derived_from<Module> Item = Layer>
class ModuleList : public detail::ListModule, public detail::Items<Item> {
 public:
  template <std::derived_from<Item>... Children>
  explicit ModuleList(Children... modules) {
    (append(std::move(modules)), ...);
  }
  /// `count` modules from `make()` or `make(index)`.
  template <class Make>
  requires std::invocable<Make&> || std::invocable<Make&, std::int64_t> ModuleList(std::int64_t count,
                                                                                   Make make) {
    for (std::int64_t index = 0; index < count; ++index) {
      if constexpr (std::invocable<Make&, std::int64_t>) {
        append(make(index));
      } else {
        append(make());
      }
    }
  }
  ModuleList(ModuleList&&) noexcept = default;

  template <class Child>
  auto& append(Child module) {
    this->make_room();
    return this->add_item(register_module(std::to_string(this->size()), std::move(module)));
  }

  Item& operator[](std::int64_t index) const { return this->item_at("ModuleList", index); }

 private:
  using Module::register_module;
};

/// Modules by name, in the order of insertion: `for (const auto& [name, module] : dict)`.
template <std::derived_from<Module> Item = Layer>
class ModuleDict : public Module {
 public:
  template <class Child>
  auto& insert(std::string name, Child module) {
    if (size() == entries_.capacity()) entries_.reserve(2 * size() + 1);
    auto& added = register_module(name, std::move(module));
    entries_.emplace_back(std::move(name), added);
    return added;
  }

  std::size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  bool contains(std::string_view name) const { return find(name) != nullptr; }
  Item& operator[](std::string_view name) const {
    Item* found = find(name);
    if (found == nullptr) detail::throw_no_module(name);
    return *found;
  }

 private:
  using Module::register_module;

  Item* find(std::string_view name) const {
    for (const auto& entry : entries_) {
      if (entry.first == name) return &entry.second;
    }
    return nullptr;
  }

  std::vector<std::pair<std::string, Item&>> entries_;
};

/// Parameters named "0", "1" and so on.
class KILN_API ParameterList : public Module, public detail::Items<Tensor> {
 public:
  ParameterList() = default;
  explicit ParameterList(TensorList tensors);

  Tensor& append(Tensor tensor);
  Tensor& operator[](std::int64_t index) const { return item_at("ParameterList", index); }

  std::string extra_repr() const override;

 private:
  using Module::register_parameter;
};

}  // namespace kiln::nn
