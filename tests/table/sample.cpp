#include "table/sample.h"

#include <algorithm>
#include <functional>
#include <map>
#include <stdexcept>

#include "support/random.h"

namespace kiln::test {
namespace {

using table::Value;

/// Splits at the commas that are outside brackets and quotes.
std::vector<std::string_view> split_items(std::string_view text) {
  std::vector<std::string_view> items;
  while (!text.empty()) {
    std::size_t end = 0;
    bool is_quoted = false;
    for (int depth = 0; end < text.size() && (depth > 0 || is_quoted || text[end] != ','); ++end) {
      is_quoted = is_quoted != (text[end] == '\'');
      depth += (text[end] == '(' || text[end] == '[') - (text[end] == ')' || text[end] == ']');
    }
    items.push_back(text.substr(0, end));
    text.remove_prefix(std::min(text.find_first_not_of(", ", end), text.size()));
  }
  return items;
}

Value torch_constant(std::string_view name) {
  for (const DType dtype : {bool_, uint8, int8, int16, int32, int64, float16, bfloat16, float32, float64}) {
    if (name == to_string(dtype)) return dtype;
  }
  if (name == "channels_last") return channels_last;
  if (name == "contiguous_format") return contiguous_format;
  throw std::invalid_argument("the sample names the unknown torch." + std::string(name));
}

/// Gives the tensor that stands for `kind[shape]`.
using Supply = std::function<Tensor(std::string_view kind, const Dims& shape)>;

Value parse_value(std::string_view text, std::int64_t n, const Supply& supply) {
  if (text == "n") return n;
  if (text.starts_with("torch.")) return torch_constant(text.substr(6));
  if (text.starts_with('\'')) return std::string(text.substr(1, text.size() - 2));
  const std::size_t open = text.find_first_of("([");
  if (open == std::string_view::npos)
    return *table::parse_signature("f(x=" + std::string(text) + ")").at(0).default_value;
  std::vector<Value> items;
  for (const std::string_view item : split_items(text.substr(open + 1, text.size() - open - 2)))
    items.push_back(parse_value(item, n, supply));
  if (open == 0) return items;
  Dims shape;
  for (const Value& size : items) shape.push_back(size.integer());
  return supply(text.substr(0, open), shape);
}

Array random_array(Random& random, std::string_view kind, const Dims& shape, DType dtype) {
  static const std::map<std::string_view, Range> float_ranges{{"float", {-2, 2}},
                                                              {"sorted", {-2, 2}},
                                                              {"positive", {0.2, 2}},
                                                              {"unit", {0.1, 0.9}},
                                                              {"large", {1.5, 3}}};
  if (kind == "bool") return random.array(shape, bool_);
  if (kind == "int") return random.array(shape, int64, {1, 9});
  if (kind.starts_with("index"))
    return random.array(shape, int64, {0, std::stod(std::string(kind.substr(5))) - 1});
  const auto range = float_ranges.find(kind);
  if (range == float_ranges.end())
    throw std::invalid_argument("the sample has the unknown kind of tensor " + std::string(kind));
  Array array = random.array(shape, dtype, range->second);
  if (kind == "sorted") std::sort(array.values.begin(), array.values.end());
  return array;
}

}  // namespace

Sample::Sample(const table::Entry& entry)
    : entry_(&entry), parameters_(table::parse_signature(entry.signature)) {
  for (const std::string_view item : split_items(entry.sample)) {
    const std::string_view name = item.substr(0, item.find('='));
    if (std::ranges::find(parameters_, name, &table::Parameter::name) == parameters_.end())
      throw std::invalid_argument("the sample's '" + std::string(item) + "' names no parameter");
  }
}

std::string_view Sample::argument(const table::Parameter& parameter) const {
  for (const std::string_view item : split_items(entry_->sample)) {
    if (item.starts_with(parameter.name + "=")) return item.substr(parameter.name.size() + 1);
  }
  return parameter.default_value ? "" : "float[n,4]";
}

std::vector<SampleTensor> Sample::tensors(std::int64_t n, DType dtype, std::uint64_t seed) const {
  Random random(seed);
  std::vector<SampleTensor> tensors;
  for (const table::Parameter& parameter : parameters_) {
    const std::string_view text = argument(parameter);
    if (text.empty()) continue;
    parse_value(text, n, [&](std::string_view kind, const Dims& shape) {
      tensors.push_back({parameter.name, std::string(kind), random_array(random, kind, shape, dtype)});
      return Tensor();
    });
  }
  return tensors;
}

Value Sample::call(std::int64_t n, const std::vector<Tensor>& tensors, bool in_place) const {
  std::size_t next = 0;
  const Supply supply = [&](std::string_view, const Dims&) { return tensors.at(next++); };
  std::vector<Value> values;
  std::vector<const Value*> pointers;
  values.reserve(parameters_.size());
  for (const table::Parameter& parameter : parameters_) {
    const std::string_view text = argument(parameter);
    pointers.push_back(
        &values.emplace_back(text.empty() ? *parameter.default_value : parse_value(text, n, supply)));
    if (!parameter.accepts(values.back()))
      throw std::invalid_argument("the sample's " + parameter.name + " is not a " + parameter.annotation);
  }
  const std::string called = std::string(name().substr(name().rfind('.') + 1)) + (in_place ? "_" : "");
  return entry_->run(table::Args(called, parameters_, pointers.data()));
}

}  // namespace kiln::test
