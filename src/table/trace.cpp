#include "kiln/table_trace.h"
#include "ops/elementwise/elementwise.h"
#include "table/synonyms.h"

namespace kiln::table {
namespace {

using OperandOf = std::function<Symbol(std::string_view)>;

std::optional<DType> traced_conversion(const Args& a) {
  constexpr std::pair<std::string_view, DType> methods[] = {
      {"float", float32}, {"double", float64}, {"half", float16}, {"bfloat16", bfloat16},
      {"long", int64},    {"int", int32},      {"bool", bool_}};
  for (const auto& [name, dtype] : methods) {
    if (a.name() == name) return dtype;
  }
  if (a.name() == "to" && a.has("dtype") && !a.has("device")) return a.dtype();
  return std::nullopt;
}

std::optional<Symbol> trace_reduction(const Args& a, const OperandOf& get) {
  constexpr std::pair<std::string_view, Symbol (Symbol::*)(const Dims&, bool) const> reductions[] = {
      {"sum", &Symbol::sum}, {"mean", &Symbol::mean}, {"amax", &Symbol::amax}, {"amin", &Symbol::amin}};
  for (const auto& [name, reduce] : reductions) {
    if (a.name() != name) continue;
    const Symbol input = a.has("dtype") ? get("input").to(a.dtype()) : get("input");
    return (input.*reduce)(a.optional_dims("dim"), a.flag("keepdim"));
  }
  if (a.parameters().size() != 1) return std::nullopt;
  if (a.name() == "max") return get("input").amax();
  return a.name() == "min" ? std::optional(get("input").amin()) : std::nullopt;
}

Symbol trace_sum(const Args& a, const OperandOf& get, const std::string& name, const Symbol& left,
                 const Symbol& right) {
  return a.has("alpha") ? Symbol::apply(name + ".alpha", {left, right, get("alpha")})
                        : Symbol::apply(name, {left, right});
}

/// The operations whose parameters are not just their definitions' operands.
std::optional<Symbol> trace_with_options(const Args& a, const OperandOf& get, std::string_view name) {
  const auto given = [&](std::string_view parameter) {
    return a.has(parameter) ? std::optional(get(parameter)) : std::nullopt;
  };
  if (const std::optional<DType> dtype = traced_conversion(a)) return get("input").to(*dtype);
  if (name == "add" || name == "sub") return trace_sum(a, get, std::string(name), get("input"), get("other"));
  if (name == "rsub") return trace_sum(a, get, "sub", get("other"), get("input"));
  if (name == "div") return get("input").div(get("other"), {a.optional_text("rounding_mode")});
  if (name == "round") return get("input").round({a.integer("decimals")});
  if (name == "clamp" || name == "clamp_min" || name == "clamp_max")
    return get("input").clamp(given("min"), given("max"));
  if (name == "nan_to_num")
    return get("input").nan_to_num(a.optional_real("nan"), a.optional_real("posinf"),
                                   a.optional_real("neginf"));
  if (name == "logit" && !a.has("eps")) return get("input").logit();
  if (name == "elu" && !a.has("scale")) return Symbol::apply(name, {get("input"), get("alpha"), 1, 1});
  if (name == "gelu") return get("input").gelu({a.text("approximate")});
  if (name == "detach") return get("input").detach();
  if ((name == "max" || name == "min") && a.has("other"))
    return Symbol::apply(std::string(name) + "imum", {get("input"), get("other")});
  return trace_reduction(a, get);
}

}  // namespace

std::optional<Symbol> trace(const Args& args, const OperandOf& operand) {
  if (args.in_place() || !args.has("input")) return std::nullopt;
  const std::string_view name = meaning_of(args.name());
  if (std::optional<Symbol> result = trace_with_options(args, operand, name)) return result;
  if (ops::find_elementwise(name) == nullptr) return std::nullopt;
  std::vector<Symbol> operands;
  for (const Parameter& parameter : args.parameters()) {
    if (parameter.name != "inplace") operands.push_back(operand(parameter.name));
  }
  return Symbol::apply(name, operands);
}

}  // namespace kiln::table
