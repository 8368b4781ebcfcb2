// Elementwise operations. Those whose every argument is a tensor or a number get their entries from their
// definitions.

#include <algorithm>
#include <deque>
#include <string>

#include "kiln/elementwise.h"
#include "kiln/registry.h"
#include "table/entries/families.h"
#include "table/synonyms.h"

namespace kiln::table {
namespace {

constexpr unsigned all_forms = function | method | in_place;

constexpr Entry elementwise_list[] = {
    {"add(input, other, *, alpha=None)", all_forms,
     [](const Args& a) {
       const AlphaOptions options{a.optional_scalar("alpha")};
       return a.in_place() ? a.input().add_(a.operand("other"), options)
                           : add(a.operand("input"), a.operand("other"), options);
     }},
    {"sub(input, other, *, alpha=None)", all_forms,
     [](const Args& a) {
       const AlphaOptions options{a.optional_scalar("alpha")};
       return a.in_place() ? a.input().sub_(a.operand("other"), options)
                           : sub(a.operand("input"), a.operand("other"), options);
     }},
    {"rsub(input, other, *, alpha=None)", function,
     [](const Args& a) {
       return rsub(a.operand("input"), a.operand("other"), {a.optional_scalar("alpha")});
     }},
    {"div(input, other, *, rounding_mode=None)", all_forms,
     [](const Args& a) {
       const DivOptions options{a.optional_text("rounding_mode")};
       return a.in_place() ? a.input().div_(a.operand("other"), options)
                           : div(a.operand("input"), a.operand("other"), options);
     },
     "other=positive[n,4]"},
    {"round(input, *, decimals=0)", all_forms,
     [](const Args& a) {
       const RoundOptions options{a.integer("decimals")};
       return a.in_place() ? a.input().round_(options) : a.input().round(options);
     }},
    {"nan_to_num(input, nan=0.0, posinf=None, neginf=None)", all_forms,
     [](const Args& a) {
       const auto form = a.in_place() ? &Tensor::nan_to_num_ : &Tensor::nan_to_num;
       return (a.input().*form)(a.optional_real("nan"), a.optional_real("posinf"), a.optional_real("neginf"));
     }},
    {"clamp(input, min=None, max=None)", all_forms,
     [](const Args& a) {
       const auto form = a.in_place() ? &Tensor::clamp_ : &Tensor::clamp;
       return (a.input().*form)(a.optional_operand("min"), a.optional_operand("max"));
     },
     "min=-1, max=1"},
    {"clamp_min(input, min)", all_forms,
     [](const Args& a) {
       return a.in_place() ? a.input().clamp_min_(a.operand("min")) : a.input().clamp_min(a.operand("min"));
     },
     "min=0.5"},
    {"clamp_max(input, max)", all_forms,
     [](const Args& a) {
       return a.in_place() ? a.input().clamp_max_(a.operand("max")) : a.input().clamp_max(a.operand("max"));
     },
     "max=0.5"},
    {"logit(input, eps=None)", all_forms,
     [](const Args& a) {
       return a.in_place() ? a.input().logit_(a.optional_real("eps"))
                           : a.input().logit(a.optional_real("eps"));
     },
     "input=unit[n,4]"},
    {"isclose(input, other, rtol=1e-05, atol=1e-08, equal_nan=False)", function | method,
     [](const Args& a) {
       return isclose(a.input(), a.tensor("other"), a.real("rtol"), a.real("atol"), a.flag("equal_nan"));
     },
     "atol=1.0"},
    {"positive(input)", function | method | viewing,
     [](const Args& a) {
       if (a.input().dtype() == bool_) a.refuse("input", "a tensor of numbers");
       return a.input();
     }},
    {"addcmul(input, tensor1, tensor2, *, value=1)", all_forms,
     [](const Args& a) {
       const auto form = a.in_place() ? &Tensor::addcmul_ : &Tensor::addcmul;
       return (a.input().*form)(a.tensor("tensor1"), a.tensor("tensor2"), {a.scalar("value")});
     }},
    {"addcdiv(input, tensor1, tensor2, *, value=1)", all_forms,
     [](const Args& a) {
       const auto form = a.in_place() ? &Tensor::addcdiv_ : &Tensor::addcdiv;
       return (a.input().*form)(a.tensor("tensor1"), a.tensor("tensor2"), {a.scalar("value")});
     },
     "tensor2=positive[n,4]"},
    {"lerp(input, end, weight)", all_forms,
     [](const Args& a) {
       const auto form = a.in_place() ? &Tensor::lerp_ : &Tensor::lerp;
       return (a.input().*form)(a.tensor("end"), a.operand("weight"));
     }},
    {"masked_fill(input, mask, value)", all_forms,
     [](const Args& a) {
       const auto form = a.in_place() ? &Tensor::masked_fill_ : &Tensor::masked_fill;
       return (a.input().*form)(a.tensor("mask"), a.operand("value"));
     },
     "mask=bool[n,4], value=2.5"},
    {"where(condition, input, other)", function | method,
     [](const Args& a) { return where(a.tensor("condition"), a.operand("input"), a.operand("other")); },
     "condition=bool[n,4]"},
};

Tensor call_plain(const Args& a, std::string_view name) {
  const std::span<const Parameter> parameters = a.parameters();
  const Operand first = a.operand(parameters[0].name);
  if (parameters.size() == 1 || parameters[1].name == "inplace") return kiln::call(name, {first});
  if (parameters.size() == 2) return kiln::call(name, {first, a.operand(parameters[1].name)});
  std::vector<Operand> operands;
  for (const Parameter& parameter : parameters) operands.push_back(a.operand(parameter.name));
  return kiln::call(name, operands);
}

Tensor call_by_name(const Args& a) {
  if (a.in_place() && !a.name().ends_with('_')) return call_plain(a, std::string(a.name()) + "_");
  return call_plain(a, a.name());
}

Tensor call_by_synonym(const Args& a) {
  const std::string_view name = a.name();
  if (const std::string_view meaning = meaning_of(name); meaning != name) return call_plain(a, meaning);
  return call_plain(a, std::string(meaning_of(name.substr(0, name.size() - 1))) + "_");
}

std::string_view kept_signature(std::string signature) {
  static auto& signatures = *new std::deque<std::string>;
  return signatures.emplace_back(std::move(signature));
}

/// The sample of a plain operation that is not defined for all floats.
std::string_view plain_sample(const OperationInfo& operation) {
  constexpr std::pair<std::string_view, std::string_view> samples[] = {
      {" sqrt rsqrt reciprocal log log2 log10 log1p pow lgamma ", "input=positive[n,4]"},
      {" asin acos tan atanh erfinv ", "input=unit[n,4]"},
      {" floor_divide remainder fmod xlogy ", "other=positive[n,4]"},
      {" acosh ", "input=large[n,4]"},
      {" bitwise_not ", "input=int[n,4]"},
      {" bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift ",
       "input=int[n,4], other=int[n,4]"}};
  for (const auto& [names, sample] : samples) {
    if (names.find(" " + std::string(operation.name) + " ") != std::string_view::npos) return sample;
  }
  return {};
}

void add_plain_entries(std::vector<Entry>& entries, const OperationInfo& operation) {
  const auto add = [&](const std::string& signature, unsigned forms) {
    entries.emplace_back(
        kept_signature(signature), forms | (operation.has_in_place ? in_place : 0U),
        [](const Args& a) { return call_by_name(a); }, plain_sample(operation));
  };
  std::string start = std::string(operation.name) + "(";
  for (const std::string_view parameter : operation.parameters) start.append(parameter).append(", ");
  add(start.substr(0, start.size() - 2) + ")", function | method);
  // Activations are not marked as such, so every unary operation is in `F`.
  if (operation.parameters.size() == 1) add(start + "inplace=False)", functional);
}

Entry synonym_entry(const std::vector<Entry>& entries, const Synonym& synonym) {
  const bool writes = synonym.meaning.ends_with('_');
  const std::string_view stem = synonym.meaning.substr(0, synonym.meaning.size() - (writes ? 1 : 0));
  const auto found =
      std::find_if(entries.begin(), entries.end(), [&](const Entry& each) { return each.name() == stem; });
  Entry entry = *found;
  entry.signature = kept_signature(std::string(synonym.name).append(entry.signature.substr(stem.size())));
  if (synonym.name.starts_with("special_") || synonym.name.starts_with("__")) entry.forms = aten;
  if (found - entries.begin() >= std::ssize(elementwise_list))
    entry.run = [](const Args& a) -> Value { return call_by_synonym(a); };
  return entry;
}

std::vector<Entry> all_elementwise_entries() {
  std::vector<Entry> entries(std::begin(elementwise_list), std::end(elementwise_list));
  for (const OperationInfo& operation : elementwise_operations()) {
    const auto is_namesake = [&](const Entry& entry) {
      return entry.name() == operation.name && (entry.forms & function) != 0;
    };
    if (std::none_of(std::begin(elementwise_list), std::end(elementwise_list), is_namesake))
      add_plain_entries(entries, operation);
  }
  for (const Synonym& synonym : elementwise_synonyms) entries.push_back(synonym_entry(entries, synonym));
  return entries;
}

}  // namespace

std::span<const Entry> elementwise_entries() {
  static const auto* const entries = new std::vector(all_elementwise_entries());
  return *entries;
}

}  // namespace kiln::table
