#include "value.h"

#include <algorithm>
#include <limits>

#include "errors.h"
#include "operators.h"

namespace kiln::repl {
namespace {

// `a = [a]` on many lines builds a chain that plain destructors would follow until the stack ran out.
void delete_without_recursion(Contents* contents) {
  static auto& waiting = *new std::vector<Contents*>;
  static bool deleting = false;
  waiting.push_back(contents);
  if (deleting) return;
  deleting = true;
  while (!waiting.empty()) {
    const Contents* next = waiting.back();
    waiting.pop_back();
    delete next;
  }
  deleting = false;
}

}  // namespace

Value::Value() = default;
Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value::~Value() = default;

Value& Value::operator=(Value other) noexcept {
  type_ = other.type_;
  real_ = other.real_;
  integer_ = other.integer_;
  tensor_ = std::move(other.tensor_);
  contents_ = std::move(other.contents_);
  return *this;
}

Value::Value(Scalar number) {
  if (number.is_floating_point()) {
    type_ = Type::real;
    real_ = number.to<double>();
  } else {
    type_ = number.is_bool() ? Type::boolean : Type::integer;
    integer_ = number.to<std::int64_t>();
  }
}

Value::Value(Tensor tensor)
    : type_(tensor.defined() ? Type::tensor : Type::none), tensor_(std::move(tensor)) {}
Value::Value(DType dtype) : type_(Type::dtype), integer_(static_cast<Int>(dtype)) {}
Value::Value(Device device) : type_(Type::device), integer_(device.is_cpu() ? -1 : device.index()) {}
Value::Value(MemoryFormat format) : type_(Type::memory_format), integer_(static_cast<Int>(format)) {}
Value::Value(std::string text) : Value(Type::string, {.text = std::move(text)}) {}
Value::Value(std::shared_ptr<const Object> object) : Value(Type::object, {.object = std::move(object)}) {}

Value::Value(const std::vector<Tensor>& tensors)
    : Value(Type::tuple, {.items = std::vector<Value>(tensors.begin(), tensors.end())}) {}

Value::Value(const ValuesIndices& pair)
    : Value(Type::tuple, {.items = {pair.values, pair.indices}, .names = {"values", "indices"}}) {}

Value::Value(const NestedList& nested)
    : Value(nested.is_list()
                ? sequence(Type::list, std::vector<Value>(nested.items().begin(), nested.items().end()))
                : Value(nested.value())) {}

Value::Value(Type type, Contents contents)
    : type_(type), contents_(new Contents(std::move(contents)), delete_without_recursion) {}

Value Value::ellipsis() {
  Value value;
  value.type_ = Type::ellipsis;
  return value;
}

Value Value::from_int(Int number) {
  Value value;
  value.type_ = Type::integer;
  value.integer_ = number;
  return value;
}

Value Value::sequence(Type type, std::vector<Value> items) { return {type, {.items = std::move(items)}}; }

Value Value::sequence(Type type, const Dims& dims) {
  return sequence(type, std::vector<Value>(dims.begin(), dims.end()));
}

Value Value::range(Range range) {
  // Slices of slices multiply their steps, which must not overflow where they no longer matter.
  if (range.count < 2) range = {range.count == 0 ? 0 : range.start, 1, range.count};
  return {Type::list,
          {.text = "range",
           .items = {from_int(range.start), from_int(range.step), from_int(range.count)},
           .is_lazy = true}};
}

std::optional<Range> Value::lazy_range() const {
  if (!has_contents() || !contents_->is_lazy) return {};
  const std::vector<Value>& parts = contents_->items;
  return Range{parts[0].integer(), parts[1].integer(), parts[2].integer()};
}

Contents& Value::contents() const {
  if (const std::optional<Range> range = lazy_range()) {
    check_sequence_length(range->count);
    std::vector<Value> items;
    items.reserve(static_cast<std::size_t>(range->count));
    for (Int i = 0; i < range->count; ++i) items.push_back(from_int((*range)[i]));
    contents_->items = std::move(items);
    contents_->is_lazy = false;
  }
  return *contents_;
}

Value Value::dict(std::vector<std::string> keys, std::vector<Value> values) {
  return {Type::dict, {.items = std::move(values), .names = std::move(keys)}};
}

bool Value::acts_as_tensor() const {
  return is_tensor() || (is(Type::object) && contents_->object->stands_for_tensor());
}

Scalar Value::scalar() const {
  using Limits = std::numeric_limits<std::int64_t>;
  if (is(Type::real)) return real_;
  if (is(Type::boolean)) return integer_ != 0;
  if (integer_ < Limits::min() || integer_ > Limits::max()) {
    throw ValueError("the integer " + repr(*this) + " does not fit in int64");
  }
  return static_cast<std::int64_t>(integer_);
}

Device Value::device() const {
  return integer_ < 0 ? Device() : Device(DeviceType::cuda, static_cast<int>(integer_));
}

const std::string& Value::text() const { return contents_->text; }
const std::vector<Value>& Value::items() const { return contents().items; }

Value* Contents::find(std::string_view name) {
  constexpr std::size_t short_dict = 16;
  if (names.size() <= short_dict) {
    const auto found = std::find(names.begin(), names.end(), name);
    return found == names.end() ? nullptr : &items[found - names.begin()];
  }
  for (std::size_t i = positions.size(); i < names.size(); ++i) positions.emplace(names[i], i);
  const auto found = positions.find(std::string(name));
  return found == positions.end() ? nullptr : &items[found->second];
}

void Contents::set(const std::string& name, const Value& item) {
  if (Value* existing = find(name)) {
    *existing = item;
    return;
  }
  items.push_back(item);
  names.push_back(name);
}

void Contents::erase(std::size_t position) {
  const auto erase_from = [position](auto& vector) {
    if (position < vector.size()) vector.erase(vector.begin() + static_cast<std::ptrdiff_t>(position));
  };
  erase_from(items);
  erase_from(names);
  erase_from(keys);
  positions.clear();
}

Value Object::call(Interpreter& /*interpreter*/, const Arguments& /*arguments*/) const {
  throw ValueError("a " + type_name() + " cannot be called");
}

Value Object::get_item(const Value& /*index*/) const { throw ValueError("cannot index a " + type_name()); }

void Object::set_item(const Value& /*index*/, const Value& /*item*/) const {
  throw ValueError("cannot assign to an item of a " + type_name());
}

Iterator Object::iterator() const {
  if (!length()) throw ValueError("cannot iterate over a " + type_name());
  return [this, count = length(), next = std::size_t{0}]() mutable -> std::optional<Value> {
    if (length() != count)
      throw ValueError("the " + type_name() +
                       " changed size while a loop ran over it; loop over a list() of it");
    if (next == count) return {};
    return get_item(static_cast<std::int64_t>(next++));
  };
}

Entered Object::enter(Interpreter& /*interpreter*/) const {
  throw ValueError("with: a " + type_name() + " is not a context manager");
}

Value Object::intercept(const Invocation& /*call*/) const {
  throw ValueError("a " + type_name() + " cannot be used as a tensor");
}

}  // namespace kiln::repl
