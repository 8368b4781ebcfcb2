#include "kiln/elementwise.h"

#include "bindings/registry.h"
#include "kiln/registry.h"

namespace kiln::repl {
namespace {

Tensor call_by_name(const Invocation& a) {
  std::vector<Operand> operands;
  operands.reserve(a.parameters().size());
  for (const Parameter& parameter : a.parameters()) {
    if (parameter.name != "inplace") operands.push_back(a.operand(parameter.name));
  }
  if (a.in_place() && !a.name().ends_with('_')) return call(std::string(a.name()) + "_", operands);
  return call(a.name(), operands);
}

/// Two for each operation: its own, and the one it has in `F`.
std::vector<std::string> registry_signatures() {
  std::vector<std::string> signatures;
  for (const OperationInfo& operation : elementwise_operations()) {
    std::string text = std::string(operation.name) + "(";
    for (const std::string_view parameter : operation.parameters) text.append(parameter).append(", ");
    signatures.push_back(text.substr(0, text.size() - 2) + ")");
    signatures.push_back(text + "inplace=False)");
  }
  return signatures;
}

constexpr unsigned all_forms = function | method | in_place;

const Family with_options{
    {"add(input, other, *, alpha=None)", all_forms,
     [](const Invocation& a) {
       const AlphaOptions options{a.optional_scalar("alpha")};
       return a.in_place() ? a.input().add_(a.operand("other"), options)
                           : add(a.operand("input"), a.operand("other"), options);
     }},
    {"sub(input, other, *, alpha=None)", all_forms,
     [](const Invocation& a) {
       const AlphaOptions options{a.optional_scalar("alpha")};
       return a.in_place() ? a.input().sub_(a.operand("other"), options)
                           : sub(a.operand("input"), a.operand("other"), options);
     }},
    {"div(input, other, *, rounding_mode=None)", all_forms,
     [](const Invocation& a) {
       const DivOptions options{a.optional_text("rounding_mode")};
       return a.in_place() ? a.input().div_(a.operand("other"), options)
                           : div(a.operand("input"), a.operand("other"), options);
     }},
    {"round(input, *, decimals=0)", all_forms,
     [](const Invocation& a) {
       const RoundOptions options{a.integer("decimals")};
       return a.in_place() ? a.input().round_(options) : a.input().round(options);
     }},
    {"nan_to_num(input, nan=0.0, posinf=None, neginf=None)", all_forms,
     [](const Invocation& a) {
       const auto form = a.in_place() ? &Tensor::nan_to_num_ : &Tensor::nan_to_num;
       return (a.input().*form)(a.optional_real("nan"), a.optional_real("posinf"), a.optional_real("neginf"));
     }},
    {"clamp(input, min=None, max=None)", all_forms,
     [](const Invocation& a) {
       const auto form = a.in_place() ? &Tensor::clamp_ : &Tensor::clamp;
       return (a.input().*form)(a.optional_operand("min"), a.optional_operand("max"));
     }},
    {"addcmul(input, tensor1, tensor2, *, value=1)", all_forms,
     [](const Invocation& a) {
       const auto form = a.in_place() ? &Tensor::addcmul_ : &Tensor::addcmul;
       return (a.input().*form)(a.tensor("tensor1"), a.tensor("tensor2"), {a.scalar("value")});
     }},
    {"addcdiv(input, tensor1, tensor2, *, value=1)", all_forms,
     [](const Invocation& a) {
       const auto form = a.in_place() ? &Tensor::addcdiv_ : &Tensor::addcdiv;
       return (a.input().*form)(a.tensor("tensor1"), a.tensor("tensor2"), {a.scalar("value")});
     }},
    {"lerp(input, end, weight)", all_forms,
     [](const Invocation& a) {
       const auto form = a.in_place() ? &Tensor::lerp_ : &Tensor::lerp;
       return (a.input().*form)(a.tensor("end"), a.operand("weight"));
     }},
    {"masked_fill(input, mask, value)", all_forms,
     [](const Invocation& a) {
       const auto form = a.in_place() ? &Tensor::masked_fill_ : &Tensor::masked_fill;
       return (a.input().*form)(a.tensor("mask"), a.operand("value"));
     }},
    {"where(condition, input, other)", function | method,
     [](const Invocation& a) {
       return where(a.tensor("condition"), a.operand("input"), a.operand("other"));
     }},
    {"result_type(tensor1, tensor2)", function,
     [](const Invocation& a) { return result_type(a.operand("tensor1"), a.operand("tensor2")); }},
};

}  // namespace

std::vector<Binding> registry_bindings() {
  static const std::vector<std::string> signatures = registry_signatures();
  constexpr auto body = [](const Invocation& a) { return call_by_name(a); };
  std::vector<Binding> bindings;
  auto signature = signatures.begin();
  for (const OperationInfo& operation : elementwise_operations()) {
    const unsigned in_place_form = operation.has_in_place ? in_place : 0U;
    bindings.emplace_back(signature[0], function | method | in_place_form, body);
    // Activations are not marked as such, so every unary operation is in `F`.
    if (operation.parameters.size() == 1)
      bindings.emplace_back(signature[1], functional | in_place_form, body);
    signature += 2;
  }
  return bindings;
}

}  // namespace kiln::repl
