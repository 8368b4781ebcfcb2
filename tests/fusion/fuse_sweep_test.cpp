// Every entry of the table that can be fused, against the same entry run eagerly.

#include <kiln/table_trace.h>

#include <algorithm>
#include <map>
#include <set>

#include "support/testing.h"

namespace kiln::test {
namespace {

using table::Value;

/// The arguments of every fused function here: the mask, then three values.
using SweepInputs = std::array<Value, 4>;

/// One way to call an entry.
class Use {
 public:
  Use(const table::Entry& entry, std::map<std::string, Value> options)
      : entry_(&entry), parameters_(table::parse_signature(entry.signature)), options_(std::move(options)) {
    int next = 1;
    for (const table::Parameter& parameter : parameters_) {
      if (parameter.name == "condition" || parameter.name == "mask") {
        slots_[parameter.name] = 0;
      } else if (!options_.contains(parameter.name) && !parameter.default_value) {
        slots_[parameter.name] = std::min(next++, 3);
      }
    }
  }

  std::string text() const {
    std::string text(entry_->signature);
    for (const auto& [name, value] : options_) text += " " + name + "=" + to_string(value);
    return text;
  }
  std::string_view name() const { return entry_->name(); }

  /// Whether each argument is of a kind that the eager function takes there.
  bool takes(const SweepInputs& inputs) const {
    return std::none_of(slots_.begin(), slots_.end(), [&](const auto& slot) {
      const bool needs_tensor =
          slot.first == "end" || slot.first.starts_with("tensor") || name() == "isclose";
      return needs_tensor && !inputs[slot.second].is_tensor();
    });
  }

  Tensor eager(const SweepInputs& inputs) const {
    const std::vector<const Value*> values = values_for(inputs);
    return entry_->run(table::Args(name(), parameters_, values.data())).tensor();
  }

  std::optional<Symbol> trace(const std::vector<Symbol>& symbols) const {
    const SweepInputs stand_ins{Value::foreign(), Value::foreign(), Value::foreign(), Value::foreign()};
    const std::vector<const Value*> values = values_for(stand_ins);
    const table::Args args(name(), parameters_, values.data());
    return table::trace(args, [&](std::string_view parameter) {
      const auto slot = slots_.find(std::string(parameter));
      return slot != slots_.end() ? symbols[slot->second] : Symbol(args.scalar(parameter));
    });
  }

 private:
  std::vector<const Value*> values_for(const SweepInputs& inputs) const {
    std::vector<const Value*> values;
    for (const table::Parameter& parameter : parameters_) {
      if (slots_.contains(parameter.name)) {
        values.push_back(&inputs[slots_.at(parameter.name)]);
      } else {
        values.push_back(options_.contains(parameter.name) ? &options_.at(parameter.name)
                                                           : &*parameter.default_value);
      }
    }
    return values;
  }

  const table::Entry* entry_;
  std::vector<table::Parameter> parameters_;
  std::map<std::string, Value> options_;
  std::map<std::string, int> slots_;
};

using Variants = std::multimap<std::string_view, std::map<std::string, Value>>;

/// Options that every dtype holds. An entry that is named here is used only so.
Variants usual_variants() {
  return {{"add", {}},
          {"add", {{"alpha", 3}}},
          {"sub", {}},
          {"sub", {{"alpha", 3}}},
          {"div", {}},
          {"div", {{"rounding_mode", "floor"}}},
          {"div", {{"rounding_mode", "trunc"}}},
          {"round", {}},
          {"round", {{"decimals", 1}}},
          {"nan_to_num", {{"nan", 1.5}, {"posinf", 8.0}, {"neginf", -8.0}}},
          {"clamp", {{"min", 1}, {"max", 5}}},
          {"clip", {{"max", 5}}},
          {"logit", {}},
          {"logit", {{"eps", 0.25}}},
          {"addcmul", {{"value", 2.5}}},
          {"masked_fill", {{"value", 7}}},
          {"threshold", {{"threshold", 2}, {"value", 9}}},
          {"hardtanh", {{"min_val", 1}, {"max_val", 4}}},
          {"gelu", {}},
          {"gelu", {{"approximate", "tanh"}}}};
}

/// Options that some dtypes or all must refuse.
Variants doubtful_variants() {
  return {{"add", {{"alpha", 300}}},
          {"add", {{"alpha", 0.5}}},
          {"add", {{"alpha", true}}},
          {"rsub", {{"alpha", 1e39}}},
          {"clamp", {{"min", -200}, {"max", 70000}}},
          {"clamp", {{"max", 300}}},
          {"clamp_min", {{"min", 1e39}}},
          {"where", {{"other", 300}}},
          {"pow", {{"exponent", -1}}},
          {"pow", {{"exponent", 300}}},
          {"addcmul", {{"value", 300}}},
          {"addcdiv", {{"value", 1e39}}},
          {"masked_fill", {}},
          {"masked_fill", {{"value", -1e9}}},
          {"nan_to_num", {}},
          {"isclose", {{"rtol", -1.0}}},
          {"celu", {{"alpha", 0.0}}},
          {"softshrink", {{"lambd", -1.0}}},
          {"hardtanh", {}},
          {"hardtanh", {{"min_val", 2}, {"max_val", 1}}},
          {"threshold", {{"threshold", 0}, {"value", 300}}}};
}

FusedFunction fused_uses(const std::vector<const Use*>& uses) {
  return {4, [&](const std::vector<Symbol>& symbols) {
            std::vector<Symbol> results;
            results.reserve(uses.size());
            for (const Use* use : uses) results.push_back(*use->trace(symbols));
            return results;
          }};
}

/// Fails the test for an entry of the two families that cannot be fused and is not known to be so.
std::vector<Use> fusable_uses(const Variants& variants) {
  const std::set<std::string_view> others{"positive", "prelu", "glu", "softmin"};
  std::vector<Use> uses;
  for (const table::Family& family : table::families()) {
    if (family.name != "elementwise" && family.name != "activations") continue;
    for (const table::Entry& entry : family.entries) {
      const bool is_python = (entry.forms & (table::function | table::functional)) != 0;
      if (!is_python || others.contains(entry.name()) || entry.name().ends_with("dropout")) continue;
      const auto [first, last] = variants.equal_range(entry.name());
      for (auto variant = first; variant != last; ++variant) uses.emplace_back(entry, variant->second);
      if (first == last) uses.push_back({entry, {}});
    }
  }
  REQUIRE(uses.size() > 150);
  for (const Use& use : uses) REQUIRE_MESSAGE(use.trace({0, 0, 0, 0}).has_value(), use.text());
  return uses;
}

std::vector<Tensor> run_fused(const FusedFunction& function, const SweepInputs& inputs) {
  std::vector<Operand> operands;
  for (const Value& input : inputs)
    operands.push_back(input.is_tensor() ? Operand(input.tensor()) : Operand(input.scalar()));
  return function(operands);
}

/// The result's dtype, or "refused".
template <class Run>
std::string_view verdict_of(const Run& run) {
  try {
    return to_string(run().dtype());
  } catch (const Error&) {
    return "refused";
  }
}

/// Empty tensors get every check that others do, and need no kernel.
SweepInputs empty_inputs(DType first, const Value& rest) {
  return {empty({0}, {.dtype = bool_}), empty({0}, {.dtype = first}), rest, rest};
}

TEST_CASE("a fused operation refuses what the eager one refuses, and has its dtype") {
  Variants variants = usual_variants();
  variants.merge(doubtful_variants());
  std::vector<Value> others{true, -1, 300, 0.5, 1e39, empty({}, {.dtype = float64})};
  for (const DType dtype : {bool_, int8, int64, float16, float32})
    others.emplace_back(empty({0}, {.dtype = dtype}));
  int refusals = 0;
  for (const Use& use : fusable_uses(variants)) {
    const FusedFunction fused = fused_uses({&use});
    std::string problem;
    for (const DType dtype : all_dtypes) {
      for (const Value& other : others) {
        const SweepInputs inputs = empty_inputs(dtype, other);
        if (!use.takes(inputs)) continue;
        const std::string_view expected = verdict_of([&] { return use.eager(inputs); });
        const std::string_view actual = verdict_of([&] { return run_fused(fused, inputs)[0]; });
        refusals += expected == "refused" ? 1 : 0;
        if (actual == expected) continue;
        problem = use.text() + " of " + std::string(to_string(dtype)) + " and " + to_string(other) + ": " +
                  std::string(actual) + ", but eagerly " + std::string(expected);
      }
    }
    report(problem);
  }
  CHECK(refusals > 1000);
}

Array converted(Array array, DType dtype) {
  array.dtype = dtype;
  for (Number& value : array.values) value = stored_as(dtype, value);
  return array;
}

/// Every pair of some telling values, held in `dtype` and then converted to `as`. No integer divisor is 0.
SweepInputs sweep_inputs(DType dtype, DType as) {
  const bool is_float = is_floating_point(dtype);
  const std::vector<Number> firsts =
      is_float ? std::vector<Number>{0, 0.3, -0.7, 1, -1, 2.5, -3, 7, -40, inf, -inf, not_a_number}
               : std::vector<Number>{0, 1, 2, 5, 100, -1, -7, -128};
  const std::vector<Number> seconds = is_float ? firsts : std::vector<Number>{1, 2, 3, 7};
  std::array<Array, 4> arrays;
  for (std::size_t i = 0; i < firsts.size(); ++i) {
    for (std::size_t j = 0; j < seconds.size(); ++j) {
      const Number values[] = {static_cast<Number>((i + j) % 2), firsts[i], seconds[j],
                               seconds[(i + j) % seconds.size()]};
      for (std::size_t k = 0; k < arrays.size(); ++k) arrays[k].values.push_back(values[k]);
    }
  }
  SweepInputs inputs;
  for (std::size_t k = 0; k < arrays.size(); ++k) {
    arrays[k].shape = {std::ssize(arrays[k].values)};
    inputs[k] = make(k == 0 ? converted(arrays[k], bool_) : converted(converted(arrays[k], dtype), as));
  }
  return inputs;
}

/// Half types compute in float32 and round once. An integer result wraps as int64's does, and a float one is
/// that of the converted inputs, so few eager kernels serve all the dtypes.
DType eager_dtype(DType input, DType result) {
  if (input == float64 || (input == bool_ && result == bool_)) return input;
  return is_floating_point(input) || is_floating_point(result) ? float32 : int64;
}

void expect_fused_values(const std::vector<const Use*>& uses, DType dtype) {
  const std::vector<Tensor> results = run_fused(fused_uses(uses), sweep_inputs(dtype, dtype));
  for (std::size_t i = 0; i < uses.size(); ++i) {
    INFO(uses[i]->text(), " of ", dtype);
    const DType result = results[i].dtype();
    const Tensor expected = uses[i]->eager(sweep_inputs(dtype, eager_dtype(dtype, result)));
    // NVRTC contracts a multiply and an add, and may choose otherwise in a larger kernel.
    expect_array(results[i], converted(read(expected), result), on_cuda() ? usual_tolerance(result) : exact);
  }
}

TEST_CASE("a fused operation has the eager one's values in every dtype") {
  constexpr std::size_t results_per_kernel = 20;
  const std::vector<Use> uses = fusable_uses(usual_variants());
  for (const DType dtype : all_dtypes) {
    const SweepInputs probe = empty_inputs(dtype, empty({0}, {.dtype = dtype}));
    std::set<std::string> seen;
    std::vector<const Use*> batch;
    for (const Use& use : uses) {
      // Synonyms run the same kernel.
      const LaunchTrace trace;
      if (verdict_of([&] { return use.eager(probe); }) == "refused") continue;
      if (!seen.insert(trace.records().back().recipe).second) continue;
      batch.push_back(&use);
      if (batch.size() == results_per_kernel) expect_fused_values(std::exchange(batch, {}), dtype);
    }
    if (!batch.empty()) expect_fused_values(batch, dtype);
  }
}

TEST_CASE("a fused function checks the numbers of each call, and those that it computes from them") {
  const Tensor bytes = tensor({10, 100, 250}, {.dtype = uint8});
  const auto capped = fuse([](auto x, auto top) { return x.clamp({}, 2 * top - 1); });
  expect_values(capped(bytes, 100), {10, 100, 199});
  CHECK_ERROR(capped(bytes, 150), "clamp", "299", "uint8");
  expect_values(capped(bytes, 128), {10, 100, 250});
  CHECK_ERROR(fuse([](auto x, auto n) { return x.pow(n % 5 - 3); })(bytes, 7), "pow", "negative power -1");
  expect_values(fuse([](auto x, auto flag) { return x * (1 - flag); })(bytes, false), {10, 100, 250});
}

TEST_CASE("a fused function decides by the dtype and the number where the eager operation does") {
  const Tensor odd = tensor({inf, -inf, not_a_number}, {.dtype = float16});
  expect_values(fuse([](auto x) { return x.nan_to_num(); })(odd), {65504, -65504, 0});
  expect_values(fuse([](auto x, auto e) { return x.pow(e); })(tensor({4.0, -inf}), 0.5), {2, not_a_number});
}

}  // namespace
}  // namespace kiln::test
