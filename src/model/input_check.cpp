#include "model/input_check.h"

#include <algorithm>
#include <charconv>

#include "core/layout.h"
#include "io/input.h"
#include "model/nesting.h"
#include "model/precision.h"

namespace kiln::model {
namespace {

constexpr OpName forward_op = "forward";

std::optional<std::size_t> position_in(const std::string& text) {
  std::size_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

std::string shape_text(const TensorSpec& spec) {
  std::string text;
  for (const std::string& size : spec.size_names) text += (text.empty() ? "" : ", ") + size;
  return "[" + text + "]";
}

void check_tensor(const Port& port, const Slot& slot, const Tensor& given, Device device) {
  const auto name = [&] { return io::excerpt(port.spec.name); };
  if (!given.defined()) fail(forward_op, "the input {} is undefined", name());
  const bool is_free = is_left_to_autocast(given.dtype()) && is_left_to_autocast(slot.dtype) &&
                       is_autocast_enabled(given.device().type());
  if (given.dtype() != slot.exported_dtype && given.dtype() != slot.dtype && !is_free) {
    fail(forward_op, "the input {} must have the dtype {}, got {}; convert it with to()", name(), *slot.dtype,
         given.dtype());
  }
  bool fits = given.dim() == port.spec.sizes.size();
  for (int d = 0; fits && d < given.dim(); ++d)
    fits = port.spec.sizes[d] < 0 || port.spec.sizes[d] == given.shape()[d];
  if (!fits) {
    const bool has_rank = given.dim() == port.spec.sizes.size();
    fail(forward_op, "the input {} must have the shape {}, got {}{}", name(), shape_text(port.spec),
         given.shape(), has_rank ? "; a size can vary only if the export's dynamic_shapes names it" : "");
  }
  if (given.device() != device && !port.is_number)
    fail(forward_op, "the input {} is on {}, but the model is on {}; move it with to()", name(),
         given.device(), device);
}

}  // namespace

void InputCheck::add_input(const std::vector<std::string>& path, const std::vector<SymbolicSize>& sizes) {
  for (std::size_t d = 0; d < sizes.size(); ++d) {
    if (sizes[d].formula.empty()) continue;
    SizeRule rule{
        input_count_, static_cast<int>(d), parse_expression(sizes[d].formula), {}, sizes[d].hint.value_or(2)};
    for_each_variable(rule.formula, [&](Expression& symbol) {
      const auto [place, is_new] = symbol_numbers_.emplace(symbol.path[0], symbols_.size());
      if (is_new) symbols_.push_back({symbol.path[0]});
      rule.symbols.push_back(symbol.variable = place->second);
    });
    // Sizes that are plain symbols come first, since the others are computed from them.
    const bool is_plain = rule.formula.kind == Expression::Kind::variable;
    const auto first_derived = std::partition_point(rules_.begin(), rules_.end(), [](const SizeRule& each) {
      return each.formula.kind == Expression::Kind::variable;
    });
    rules_.insert(is_plain ? first_derived : rules_.end(), std::move(rule));
  }
  add_constant(path, {});
  sources_.back().input = input_count_++;
}

void InputCheck::add_constant(const std::vector<std::string>& path, const Value& value) {
  source_numbers_.emplace(join_path(path, '_'), sources_.size());
  source_numbers_.insert_or_assign('\n' + join_path(path, '\n'), sources_.size());
  sources_.push_back({{}, value});
}

void InputCheck::add_ranges(const Json& range_constraints) {
  for (Symbol& symbol : symbols_) {
    const Json* range = optional_field(range_constraints, symbol.name);
    if (range == nullptr) continue;
    // PyTorch records 2 for any size, and still accepts 0 and 1.
    if (const Json* least = optional_field(*range, "min_val"))
      symbol.least =
          integer_of(*least) > 2 ? integer_of(*least) : std::min<std::int64_t>(integer_of(*least), 0);
    if (const Json* most = optional_field(*range, "max_val")) symbol.most = integer_of(*most);
  }
}

std::optional<std::size_t> InputCheck::find_source(std::span<const std::string> path) const {
  // `*args` and `**kwargs` are steps in a guard, but the file names their items as if they were parameters.
  const std::span<const std::string> inner = path.subspan(std::min<std::size_t>(path.size(), 1));
  for (const std::string& key :
       {'\n' + join_path(path, '\n'), join_path(path, '_'), '\n' + join_path(inner, '\n')}) {
    if (const auto found = source_numbers_.find(key); found != source_numbers_.end()) return found->second;
  }
  const std::optional<std::size_t> flat =
      path.size() == 2 && path[0] == "flat_args" ? position_in(path[1]) : std::nullopt;
  return flat < sources_.size() ? flat : std::nullopt;
}

std::optional<InputCheck::Reading> InputCheck::reading_of(std::span<const std::string> path) const {
  if (path[0] != "L") return {};
  path = path.subspan(1);
  Reading reading{0, Reading::Kind::value, 0};
  const std::string_view before_last = path.size() > 2 ? std::string_view(path[path.size() - 2]) : "";
  if (before_last == "size()" || before_last == "shape" || before_last == "stride()") {
    const std::optional<std::size_t> dim = position_in(path.back());
    if (!dim || *dim >= max_rank) return {};
    reading = {0, before_last == "stride()" ? Reading::Kind::stride : Reading::Kind::size,
               static_cast<std::int64_t>(*dim)};
    path = path.first(path.size() - 2);
  } else if (path.size() > 1 && (path.back() == "storage_offset()" || path.back() == "item()")) {
    if (path.back() != "item()") reading.kind = Reading::Kind::offset;
    path = path.first(path.size() - 1);
  }
  const std::optional<std::size_t> source = find_source(path);
  if (!source) return {};
  const bool is_readable = sources_[*source].input ||
                           (reading.kind == Reading::Kind::value && sources_[*source].constant.is_number());
  reading.source = *source;
  return is_readable ? std::optional(reading) : std::nullopt;
}

void InputCheck::add_guard(const std::string& code) {
  Guard guard{code, parse_expression(code), {}};
  for_each_variable(guard.condition, [&](Expression& variable) {
    const std::optional<Reading> reading = reading_of(variable.path);
    if (!reading) {
      throw Error(fmt::format("the guard {} cannot be read: {} is no number or size of an input",
                              io::excerpt(code), io::excerpt(join_path(variable.path, '.'))));
    }
    variable.variable = static_cast<int>(readings_.size());
    readings_.push_back(*reading);
    const std::optional<std::size_t> input = sources_[reading->source].input;
    if (input && std::find(guard.inputs.begin(), guard.inputs.end(), *input) == guard.inputs.end())
      guard.inputs.push_back(*input);
  });
  guards_.push_back(std::move(guard));
}

std::vector<std::int64_t> InputCheck::example_values() const {
  std::vector<std::int64_t> values(symbols_.size(), 2);
  // Backwards, so that a size which is the symbol itself has the last word.
  for (auto rule = rules_.rbegin(); rule != rules_.rend(); ++rule) {
    if (rule->symbols.size() != 1) continue;
    const auto at = [&](std::int64_t value) {
      return evaluate(rule->formula, [&](int /*symbol*/) { return Value(value); }).real();
    };
    if (!(at(2) > at(1))) continue;
    const double steps = (static_cast<double>(rule->example) - at(1)) / (at(2) - at(1));
    values[rule->symbols[0]] = 1 + static_cast<std::int64_t>(std::max(-1e15, std::min(1e15, steps)));
  }
  return values;
}

std::vector<Dims> InputCheck::sizes_at(const Program& program, std::span<const std::int64_t> values) const {
  std::vector<Dims> sizes;
  sizes.reserve(program.inputs.size());
  for (const Port& port : program.inputs) sizes.push_back(port.is_number ? Dims{1} : port.spec.sizes);
  for (const SizeRule& rule : rules_) {
    sizes[rule.input][rule.dim] =
        evaluate(rule.formula, [&](int symbol) { return Value(values[symbol]); }).scalar().to<std::int64_t>();
  }
  return sizes;
}

/// The check of one call's sizes.
class InputCheck::Run {
 public:
  Run(const InputCheck& check, const Program& program, TensorList inputs)
      : check_(check), ports_(program.inputs), inputs_(inputs), bound_(check.symbols_.size()) {}

  void check_size(const SizeRule& rule) {
    const std::int64_t size = size_of(rule);
    int unknown = -1;
    for (const int symbol : rule.symbols) {
      if (bound_[symbol].rule != nullptr || symbol == unknown) continue;
      if (unknown >= 0) return;  // Two unknowns can give any size.
      unknown = symbol;
    }
    if (unknown >= 0) solve(rule, unknown, size);
    if (value_of(rule) == size) return;
    std::string known;
    for (const int symbol : rule.symbols) {
      if (symbol == unknown) continue;
      known += fmt::format(", and {} is {} by the input {}", check_.symbols_[symbol].name,
                           bound_[symbol].value, io::excerpt(ports_[bound_[symbol].rule->input].spec.name));
    }
    refuse(rule, known);
  }

  void check_range(std::size_t number) const {
    const Symbol& symbol = check_.symbols_[number];
    const auto [rule, value] = bound_[number];
    if (rule == nullptr) return;
    if (value < symbol.least.value_or(value))
      refuse(*rule, fmt::format(" with {} at least {}", symbol.name, *symbol.least));
    if (value > symbol.most.value_or(value))
      refuse(*rule, fmt::format(" with {} at most {}", symbol.name, *symbol.most));
  }

  void check_guard(const Guard& guard) const {
    if (evaluate(guard.condition, [&](int reading) { return read(check_.readings_[reading]); }).real() != 0)
      return;
    std::string given;
    for (const std::size_t input : guard.inputs)
      given += fmt::format("{} the input {} is {}", given.empty() ? ", but" : " and",
                           io::excerpt(ports_[input].spec.name), describe(input));
    fail(forward_op, "the model was exported for inputs where {}{}", io::excerpt(guard.code), given);
  }

 private:
  struct Binding {
    const SizeRule* rule = nullptr;
    std::int64_t value = 0;
  };

  std::int64_t size_of(const SizeRule& rule) const {
    const Tensor& given = inputs_[rule.input];
    return ports_[rule.input].is_number ? given.item<std::int64_t>() : given.shape()[rule.dim];
  }

  std::int64_t value_of(const SizeRule& rule) const {
    return evaluate(rule.formula, [&](int symbol) { return Value(bound_[symbol].value); })
        .scalar()
        .to<std::int64_t>();
  }

  /// PyTorch derives a size only as `a * symbol + b`.
  void solve(const SizeRule& rule, int symbol, std::int64_t size) {
    bound_[symbol] = {&rule, size};
    if (rule.formula.kind == Expression::Kind::variable) return;
    const auto at = [&](std::int64_t value) {
      bound_[symbol].value = value;
      return value_of(rule);
    };
    const std::int64_t minus_start = checked_multiply(forward_op, at(0), -1);
    const std::int64_t step = checked_add(forward_op, at(1), minus_start);
    if (step > 0) bound_[symbol].value = checked_add(forward_op, size, minus_start) / step;
  }

  Value read(const Reading& reading) const {
    const Source& source = check_.sources_[reading.source];
    if (!source.input) return source.constant;
    const Tensor& given = inputs_[*source.input];
    if (reading.kind == Reading::Kind::value) return given.item();
    if (reading.kind == Reading::Kind::offset) return given.storage_offset();
    return reading.kind == Reading::Kind::size ? given.size(reading.dim) : given.stride(reading.dim);
  }

  std::string describe(std::size_t input) const {
    return ports_[input].is_number ? kiln::to_string(inputs_[input].item())
                                   : kiln::to_string(inputs_[input].shape());
  }

  [[noreturn]] void refuse(const SizeRule& rule, const std::string& condition) const {
    const Port& port = ports_[rule.input];
    fail(forward_op, "the input {} must {}{}; got {}", io::excerpt(port.spec.name),
         port.is_number ? "be " + to_string(rule.formula) : "have the shape " + shape_text(port.spec),
         condition, describe(rule.input));
  }

  const InputCheck& check_;
  const std::vector<Port>& ports_;
  TensorList inputs_;
  std::vector<Binding> bound_;
};

void InputCheck::run(const Program& program, TensorList inputs, Device device) const {
  if (inputs.size() != program.inputs.size()) {
    std::string expected;
    for (const Port& port : program.inputs)
      expected += (expected.empty() ? "" : "; ") + kiln::to_string(port.spec);
    fail(forward_op, "the model takes {} inputs ({}), got {}", program.inputs.size(), expected,
         inputs.size());
  }
  for (std::size_t i = 0; i < inputs.size(); ++i)
    check_tensor(program.inputs[i], program.slots[program.inputs[i].slot], inputs[i], device);
  Run sizes(*this, program, inputs);
  for (const SizeRule& rule : rules_) sizes.check_size(rule);
  for (std::size_t symbol = 0; symbol < symbols_.size(); ++symbol) sizes.check_range(symbol);
  for (const Guard& guard : guards_) sizes.check_guard(guard);
}

}  // namespace kiln::model

std::string kiln::to_string(const TensorSpec& spec) {
  return fmt::format("{}: {} {}", io::printable(spec.name), to_string(spec.dtype),
                     io::printable(model::shape_text(spec)));
}
