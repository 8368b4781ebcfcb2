// `object[index]`, and the conversion of Python's lists to tensors.

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "dicts.h"
#include "errors.h"
#include "kiln/creation.h"
#include "kiln/index.h"
#include "operators.h"
#include "text.h"

namespace kiln::repl {
namespace {

/// Follows the dtypes of the elements, because tensors among them decide the result's.
struct DataReader {
  DType dtype = bool_;
  bool saw_tensor = false;
  /// Integers beyond int64 are acceptable only as floats.
  bool wants_floats = false;

  NestedList read(const Value& data) {
    const RecursionGuard guard;
    if (data.is_sequence()) {
      std::vector<NestedList> items;
      items.reserve(data.items().size());
      for (const Value& item : data.items()) items.push_back(read(item));
      return NestedList(std::move(items));
    }
    if (data.is_tensor() && data.tensor().numel() == 1) {
      saw_tensor = true;
      dtype = promote_types(dtype, data.tensor().dtype());
      return data.tensor().item();
    }
    if (!data.is_number()) {
      throw ValueError("tensor: expected numbers or lists of them, got " + summary(data) +
                       (data.is_tensor() ? "; use torch.stack to join tensors" : ""));
    }
    const Scalar number = wants_floats ? Scalar(data.real()) : data.scalar();
    dtype = promote_types(dtype, number.is_floating_point() ? float32 : number.dtype());
    return number;
  }
};

std::optional<std::int64_t> slice_bound(const Value& bound) {
  if (bound.is_none()) return {};
  const Value integer = as_integer(bound);
  if (integer.is_none()) throw ValueError("a slice takes integers or None, got " + summary(bound));
  constexpr Int largest = std::numeric_limits<std::int64_t>::max();
  return static_cast<std::int64_t>(std::clamp(integer.integer(), -largest, largest));
}

Slice to_slice(const Value& slice) {
  return Slice(slice_bound(slice.items()[0]), slice_bound(slice.items()[1]), slice_bound(slice.items()[2]));
}

Index to_index(const Value& item, Device device) {
  if (item.is_none()) return None;
  if (item.is(Type::ellipsis)) return Ellipsis;
  if (item.is(Type::boolean)) return item.integer() != 0;
  if (item.is(Type::integer)) return item.scalar().to<std::int64_t>();
  if (item.is(Type::slice)) return to_slice(item);
  if (item.is_tensor()) return item.tensor();
  if (!item.is_sequence()) {
    throw ValueError("index: expected integers, slices, None, ..., lists or tensors, got " + summary(item));
  }
  const Tensor positions = make_tensor(item, {.device = device});
  return positions.numel() == 0 ? positions.to(int64) : positions;
}

std::vector<Index> to_indices(const Value& index, Device device) {
  // PyTorch reads a short list that holds anything but numbers as a tuple.
  constexpr std::size_t short_list = 32;
  const bool is_plain_list = index.is(Type::list) && (index.items().size() >= short_list ||
                                                      std::all_of(index.items().begin(), index.items().end(),
                                                                  std::mem_fn(&Value::is_number)));
  if (!index.is_sequence() || is_plain_list) return {to_index(index, device)};
  std::vector<Index> indices;
  for (const Value& item : index.items()) indices.push_back(to_index(item, device));
  return indices;
}

std::size_t item_position(const Value& index, std::size_t size) {
  const Value integer = as_integer(index);
  if (integer.is_none()) throw ValueError("an index must be an integer or a slice, got " + summary(index));
  const Int position = integer.integer() + (integer.integer() < 0 ? size : 0);
  if (position < 0 || position >= static_cast<Int>(size)) {
    throw ValueError(fmt::format("index {} is out of range for {} items", integer.integer(), size));
  }
  return static_cast<std::size_t>(position);
}

/// Unlike a tensor's, a sequence's slice may step backwards.
Range slice_positions(const Value& index, Int size) {
  const Slice slice = to_slice(index);
  const Int step = slice.step.value_or(1);
  if (step == 0) throw ValueError("a slice's step cannot be zero");
  const Int lowest = step > 0 ? 0 : -1;
  const Int highest = lowest + size;
  const auto place = [&](std::optional<std::int64_t> bound, Int otherwise) {
    return bound ? std::clamp<Int>(*bound + (*bound < 0 ? size : 0), lowest, highest) : otherwise;
  };
  const Int stop = place(slice.stop, step > 0 ? highest : lowest);
  return Range::between(place(slice.start, step > 0 ? lowest : highest), stop, step);
}

/// Those of a slice, or the one of an integer.
Range positions_of(const Value& index, std::size_t size) {
  return index.is(Type::slice) ? slice_positions(index, size) : Range{item_position(index, size), 1, 1};
}

Value substring(const std::string& text, const Value& index) {
  const std::size_t count = character_count(text);
  const Range positions = positions_of(index, count);
  const bool is_ascii = count == text.size();
  const std::vector<std::string_view> all = characters(is_ascii ? "" : std::string_view(text));
  std::string part;
  for (Int i = 0; i < positions.count; ++i) {
    const auto position = static_cast<std::size_t>(positions[i]);
    part += is_ascii ? std::string_view(text).substr(position, 1) : all[position];
  }
  return part;
}

void assign_to_slice(const Value& list, const Value& slice, const Value& iterable) {
  const std::vector<Value> given = iterate(iterable);
  std::vector<Value>& items = list.contents().items;
  const Range positions = slice_positions(slice, items.size());
  if (positions.step == 1) {
    check_sequence_length(items.size() + given.size() - positions.count);
    const auto first = items.begin() + static_cast<std::ptrdiff_t>(positions.start);
    items.insert(items.erase(first, first + static_cast<std::ptrdiff_t>(positions.count)), given.begin(),
                 given.end());
  } else if (positions.count == given.size()) {
    for (std::size_t i = 0; i < given.size(); ++i) items[static_cast<std::size_t>(positions[i])] = given[i];
  } else {
    throw ValueError(fmt::format("cannot assign {} items to a slice of {} that has a step", given.size(),
                                 positions.count));
  }
}

}  // namespace

Tensor make_tensor(const Value& data, TensorOptions options) {
  if (data.is_tensor()) {
    const Tensor copy =
        data.tensor().detach().to({.dtype = options.dtype, .device = options.device, .copy = true});
    return (options.pin_memory ? copy.pin_memory() : copy).requires_grad_(options.requires_grad);
  }
  DataReader reader{.wants_floats = options.dtype && is_floating_point(*options.dtype)};
  const NestedList nested = reader.read(data);
  if (reader.saw_tensor && !options.dtype) options.dtype = reader.dtype;
  return tensor(nested, options);
}

Value get_item(const Value& object, const Value& index) {
  if (object.is_tensor()) return object.tensor().index(to_indices(index, object.tensor().device()));
  if (object.is(Type::object)) return object.contents().object->get_item(index);
  if (object.is(Type::dict)) {
    const Value* item = object.contents().find(key_name(index));
    if (item == nullptr) throw_missing_key(index);
    if (item->is(Type::object)) item->contents().object->check_usable();
    return *item;
  }
  if (object.is(Type::string)) return substring(object.text(), index);
  if (!object.is_sequence()) throw ValueError("cannot index " + summary(object));
  const Range positions = positions_of(index, length(object));
  if (const std::optional<Range> range = object.lazy_range()) {
    if (!index.is(Type::slice)) return Value::from_int((*range)[positions.start]);
    return Value::range({(*range)[positions.start], range->step * positions.step, positions.count});
  }
  if (!index.is(Type::slice)) return object.items()[static_cast<std::size_t>(positions.start)];
  std::vector<Value> items;
  for (Int i = 0; i < positions.count; ++i)
    items.push_back(object.items()[static_cast<std::size_t>(positions[i])]);
  return Value::sequence(object.type(), std::move(items));
}

void delete_item(const Value& object, const Value& index) {
  if (!object.is(Type::dict) && !object.is(Type::list))
    throw ValueError("cannot delete an item of " + summary(object));
  Contents& contents = object.contents();
  if (object.is(Type::dict)) {
    const Value* item = contents.find(key_name(index));
    if (item == nullptr) throw_missing_key(index);
    return contents.erase(item - contents.items.data());
  }
  if (!index.is(Type::slice)) return contents.erase(item_position(index, contents.items.size()));
  const Range positions = slice_positions(index, contents.items.size());
  std::vector<Value> kept;
  for (std::size_t i = 0; i < contents.items.size(); ++i) {
    if (!positions.contains(i)) kept.push_back(contents.items[i]);
  }
  contents.items = std::move(kept);
}

void set_item(const Value& object, const Value& index, const Value& item) {
  if (object.is_tensor()) {
    if (!item.is_tensor() && !item.is_number()) {
      throw ValueError("index_put_: expected a tensor or a number, got " + summary(item));
    }
    const Operand operand = item.is_tensor() ? Operand(item.tensor()) : Operand(item.scalar());
    object.tensor().index_put_(to_indices(index, object.tensor().device()), operand);
  } else if (object.is(Type::object)) {
    object.contents().object->set_item(index, item);
  } else if (object.is(Type::dict)) {
    set_key(object.contents(), index, item);
  } else if (!object.is(Type::list)) {
    throw ValueError("cannot assign to " + std::string(index.is(Type::slice) ? "a slice" : "an item") +
                     " of " + summary(object));
  } else if (index.is(Type::slice)) {
    assign_to_slice(object, index, item);
  } else {
    object.contents().items[item_position(index, object.items().size())] = item;
  }
}

}  // namespace kiln::repl
