#include "kiln/table_value.h"

#include <fmt/core.h>

namespace kiln::table {

struct Value::Contents {
  std::string text{};
  std::vector<Value> items{};
  std::vector<std::string> names{};
  std::optional<Generator> generator{};
};

Value::Value(const Generator& generator)
    : kind_(Kind::generator), contents_(std::make_shared<Contents>(Contents{.generator = generator})) {}

Value::Value(std::string text)
    : kind_(Kind::string), contents_(std::make_shared<Contents>(Contents{.text = std::move(text)})) {}

Value::Value(std::vector<Value> items, std::vector<std::string> names)
    : kind_(Kind::list),
      contents_(std::make_shared<Contents>(Contents{.items = std::move(items), .names = std::move(names)})) {}

Value::Value(const std::vector<Tensor>& tensors)
    : Value(std::vector<Value>(tensors.begin(), tensors.end())) {}
Value::Value(const Dims& dims) : Value(std::vector<Value>(dims.begin(), dims.end())) {}
Value::Value(const ValuesIndices& pair) : Value({pair.values, pair.indices}, {"values", "indices"}) {}

Value Value::wide_integer(double nearest) {
  Value value(nearest);
  value.kind_ = Kind::wide_integer;
  return value;
}

Value Value::foreign() {
  Value value;
  value.kind_ = Kind::foreign;
  return value;
}

const Generator& Value::generator() const {
  return contents_ && contents_->generator ? *contents_->generator : default_generator();
}

const std::string& Value::text() const {
  static const auto* const nothing = new std::string;
  return contents_ ? contents_->text : *nothing;
}

std::span<const Value> Value::items() const {
  return contents_ ? contents_->items : std::span<const Value>();
}

std::span<const std::string> Value::names() const {
  return contents_ ? contents_->names : std::span<const std::string>();
}

namespace {

std::string list_text(std::span<const Value> items) {
  if (items.size() > Dims::capacity) return fmt::format("a list of {} items", items.size());
  std::string text;
  for (const Value& item : items) text += (text.empty() ? "" : ", ") + to_string(item);
  return "[" + text + "]";
}

}  // namespace

std::string to_string(const Value& value) {
  switch (value.kind()) {
    case Kind::none:
      return "None";
    case Kind::boolean:
    case Kind::integer:
    case Kind::real:
      return kiln::to_string(value.scalar());
    case Kind::wide_integer:
      return fmt::format("{:.0f}", value.real());
    case Kind::string:
      return "'" + value.text() + "'";
    case Kind::dtype:
      return fmt::format("torch.{}", kiln::to_string(value.dtype()));
    case Kind::device:
      return kiln::to_string(value.device());
    case Kind::memory_format:
      return "a memory format";
    case Kind::tensor:
      return fmt::format("a tensor of {} with shape {}", kiln::to_string(value.tensor().dtype()),
                         kiln::to_string(value.tensor().shape()));
    case Kind::list:
      return list_text(value.items());
    case Kind::generator:
      return "a Generator";
    case Kind::foreign:
      break;
  }
  return "an object";
}

}  // namespace kiln::table
