// `torch.utils.data`: a dataset is anything with a length and items.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "binding.h"
#include "dicts.h"
#include "interpreter.h"
#include "kiln/creation.h"
#include "kiln/shapes.h"
#include "library.h"
#include "operators.h"

namespace kiln::repl {
namespace {

using Positions = std::vector<std::int64_t>;

/// An object whose attributes are the arguments that made it.
template <class Self>
class Record : public Object {
 public:
  explicit Record(SavedCall made_by) : call(std::move(made_by)) {}

  std::string type_name() const override { return std::string(call.name); }
  std::optional<Value> attribute(Interpreter& /*interpreter*/, std::string_view name) const override {
    const Value* found = call.arguments.find(name);
    return found != nullptr ? std::optional(*found) : std::nullopt;
  }
  std::vector<std::string> attribute_names() const override { return call.arguments.names; }
  std::shared_ptr<const Object> rehearsal_copy(
      const std::function<Value(const Value&)>& copy) const override {
    SavedCall twin = call;
    for (Value& argument : twin.arguments.items) argument = copy(argument);
    return std::make_shared<const Self>(std::move(twin));
  }
  const Value& field(std::string_view name) const { return *call.arguments.find(name); }

  mutable SavedCall call;
};

struct TensorDataset : Record<TensorDataset> {
  using Record::Record;

  std::optional<std::size_t> length() const override { return repl::length(field("tensors").items()[0]); }
  Value get_item(const Value& index) const override {
    std::vector<Value> sample = field("tensors").items();
    for (Value& part : sample) part = repl::get_item(part, index);
    return Value::sequence(Type::tuple, std::move(sample));
  }
};

struct Subset : Record<Subset> {
  using Record::Record;

  std::optional<std::size_t> length() const override { return repl::length(field("indices")); }
  Value get_item(const Value& index) const override {
    const RecursionGuard guard;
    return repl::get_item(field("dataset"), repl::get_item(field("indices"), index));
  }
};

/// PyTorch's `default_collate`.
Value collated(const std::vector<Value>& samples) {
  const RecursionGuard guard;
  const Value& first = samples[0];
  Value all = Value::sequence(Type::list, samples);
  if (first.is_tensor()) return stack(tensors_in("DataLoader", all));
  if (first.is_number())
    return make_tensor(all, {.dtype = first.is(Type::real) ? std::optional(float64) : std::nullopt});
  if (first.is(Type::string)) return all;
  if (!first.is_sequence() && !first.is(Type::dict))
    throw ValueError("DataLoader: cannot make a batch of " + summary(first));
  Contents batch;
  if (first.is(Type::dict)) batch = {.names = first.contents().names, .keys = first.contents().keys};
  for (std::size_t i = 0; i < first.items().size(); ++i) {
    std::vector<Value> column;
    for (const Value& sample : samples) {
      if (length(sample) != length(first))
        throw ValueError("DataLoader: the samples of a batch differ in length");
      column.push_back(get_item(sample, first.is(Type::dict) ? key_at(batch, i) : Value(i)));
    }
    batch.items.push_back(collated(column));
  }
  return {first.is(Type::dict) ? Type::dict : Type::list, std::move(batch)};
}

std::vector<Value> samples_at(const Value& dataset, const Positions& positions) {
  std::vector<Value> samples;
  for (const std::int64_t position : positions) samples.push_back(get_item(dataset, position));
  return samples;
}

/// Rows of tensors are gathered with one launch for each.
Value batch_at(const Value& dataset, Positions positions) {
  const RecursionGuard guard;
  if (const auto* subset = object_as<Subset>(dataset)) {
    for (std::int64_t& position : positions) {
      const Value index = as_integer(get_item(subset->field("indices"), position));
      if (index.is_none()) throw ValueError("Subset: indices must be integers");
      position = index.scalar().to<std::int64_t>();
    }
    return batch_at(subset->field("dataset"), std::move(positions));
  }
  if (object_as<TensorDataset>(dataset) == nullptr) return collated(samples_at(dataset, positions));
  const Value rows = Value::sequence(Type::list, std::vector<Value>(positions.begin(), positions.end()));
  return Value::sequence(Type::list, get_item(dataset, rows).items());
}

Positions permutation(const Invocation& a, std::size_t count) {
  const TensorOptions options{.device = Device(), .generator = a.generator_options().generator};
  return randperm(static_cast<std::int64_t>(count), options).to_vector<std::int64_t>();
}

struct DataLoader : Record<DataLoader> {
  using Record::Record;

  std::optional<std::size_t> length() const override {
    const std::size_t size = batch_size();
    return (repl::length(field("dataset")) + (is_true(field("drop_last")) ? 0 : size - 1)) / size;
  }
  Iterator iterator() const override {
    const std::size_t count = repl::length(field("dataset"));
    const Positions order = is_true(field("shuffle")) ? permutation(call.again(), count) : Positions();
    const std::size_t end = std::min(count, *length() * batch_size());
    return [this, order, end, next = std::size_t{0}]() mutable -> std::optional<Value> {
      Positions positions;
      for (; next < end && positions.size() < batch_size(); ++next)
        positions.push_back(order.empty() ? static_cast<std::int64_t>(next) : order[next]);
      if (positions.empty()) return {};
      if (field("collate_fn").is_none()) return batch_at(field("dataset"), std::move(positions));
      return Interpreter::running().call(
          field("collate_fn"), {{Value::sequence(Type::list, samples_at(field("dataset"), positions))}});
    };
  }
  std::size_t batch_size() const { return static_cast<std::size_t>(field("batch_size").integer()); }
};

Value make_dataset(const Invocation& a) {
  const std::vector<Tensor> tensors = tensors_in(a.name(), a.value("tensors"));
  const auto fits = [&](const Tensor& each) { return each.dim() > 0 && each.size(0) == tensors[0].size(0); };
  if (tensors.empty() || !std::all_of(tensors.begin(), tensors.end(), fits))
    a.refuse("tensors", "tensors whose first dimensions have one size");
  return {std::make_shared<const TensorDataset>(SavedCall(a))};
}

Value make_loader(const Invocation& a) {
  require_defaults(a, "sampler batch_sampler num_workers pin_memory");
  if (!a.value("batch_size").is(Type::integer) || a.integer("batch_size") < 1)
    a.refuse("batch_size", "a positive int");
  if (a.has("collate_fn")) callable_argument(a, "collate_fn");
  // These throw for what is no dataset, or no generator.
  length(a.value("dataset"));
  a.generator_options();
  return {std::make_shared<const DataLoader>(SavedCall(a))};
}

/// Fractions are rounded down, and what is left goes to the first parts.
Positions split_sizes(const Invocation& a, std::int64_t count) {
  const std::vector<double> lengths = a.reals("lengths");
  double total = 0;
  for (const double each : lengths) total += each < 0 ? NAN : each;
  const bool are_fractions = std::abs(total - 1) < 1e-9;
  if (!are_fractions && total != static_cast<double>(count))
    a.refuse("lengths", fmt::format("sizes that add up to {}, or fractions that add up to 1", count));
  if (!are_fractions) return a.integers("lengths");
  Positions sizes;
  std::int64_t left = count;
  for (const double each : lengths)
    left -= sizes.emplace_back(static_cast<std::int64_t>(each * static_cast<double>(count)));
  for (std::int64_t i = 0; i < left; ++i) ++sizes[i % sizes.size()];
  return sizes;
}

Value random_split(const Invocation& a) {
  const Positions order = permutation(a, length(a.value("dataset")));
  std::vector<Value> parts;
  auto first = order.begin();
  for (const std::int64_t size : split_sizes(a, static_cast<std::int64_t>(order.size()))) {
    const Value indices = Value::sequence(Type::list, std::vector<Value>(first, first + size));
    parts.push_back(
        call_function(a.interpreter(), "torch.utils.data.Subset", {{a.value("dataset"), indices}}));
    first += size;
  }
  return Value::sequence(Type::list, std::move(parts));
}

const Family data{
    {"utils.data.TensorDataset(*tensors)", function, [](const Invocation& a) { return make_dataset(a); }},
    {"utils.data.Subset(dataset, indices)", function,
     [](const Invocation& a) { return Value(std::make_shared<const Subset>(SavedCall(a))); }},
    {"utils.data.random_split(dataset, lengths, generator=None)", function,
     [](const Invocation& a) { return random_split(a); }},
    {"utils.data.DataLoader(dataset, batch_size=1, shuffle=None, sampler=None, batch_sampler=None, "
     "num_workers=0, "
     "collate_fn=None, pin_memory=False, drop_last=False, *, generator=None)",
     function, [](const Invocation& a) { return make_loader(a); }},
};

}  // namespace
}  // namespace kiln::repl
