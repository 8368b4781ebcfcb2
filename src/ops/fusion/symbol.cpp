#include <algorithm>

#include "core/tensor_impl.h"
#include "ops/elementwise/unary.h"
#include "ops/fusion/symbol_node.h"

namespace kiln {
namespace {

using ops::fusion::Closing;
using ops::fusion::Step;

Symbol from(SymbolNode node, List<Symbol> operands = {}) {
  for (const Symbol& operand : operands) {
    node.operands.push_back(operand.node());
    node.depth = std::max(node.depth, operand.node()->depth + 1);
  }
  if (node.depth > ops::fusion::max_depth)
    fail("fuse", "the function is more than {} operations deep; split it", ops::fusion::max_depth);
  return Symbol(std::make_shared<const SymbolNode>(std::move(node)));
}

Symbol closed(const Symbol& input, Closing closing, const Dims& dims, bool keepdim) {
  return from({.closing = closing, .closing_dims = {dims, keepdim}}, {input});
}

}  // namespace

Symbol::Symbol(Scalar value) : Symbol(from({.step = {.kind = Step::Kind::constant, .constant = value}})) {}

Symbol::Symbol(const Tensor& tensor) : Symbol(from({.captured = tensor})) { impl(tensor, "fuse"); }

Symbol Symbol::apply(std::string_view operation, List<Symbol> operands) {
  const ops::Elementwise* op = ops::find_elementwise(operation);
  if (op == nullptr) fail("fuse", "'{}' is not an elementwise operation, so it cannot be fused", operation);
  if (static_cast<int>(operands.size()) != op->arity())
    fail(operation, "expected {} operands, got {}", op->arity(), operands.size());
  return from({.step = {.kind = Step::Kind::operation, .operation = op}}, operands);
}

Symbol Symbol::add(const Symbol& other, const AlphaOptions& options) const {
  return options.alpha ? apply("add.alpha", {*this, other, *options.alpha}) : add(other);
}

Symbol Symbol::sub(const Symbol& other, const AlphaOptions& options) const {
  return options.alpha ? apply("sub.alpha", {*this, other, *options.alpha}) : sub(other);
}

Symbol Symbol::div(const Symbol& other, const DivOptions& options) const {
  if (!options.rounding_mode) return div(other);
  if (options.rounding_mode == "trunc") return apply("div.trunc", {*this, other});
  if (options.rounding_mode == "floor") return apply("div.floor", {*this, other});
  fail("div", "rounding_mode must be 'trunc', 'floor' or None, got '{}'", *options.rounding_mode);
}

Symbol Symbol::clamp(const std::optional<Symbol>& min, const std::optional<Symbol>& max) const {
  if (min && max) return apply("clamp", {*this, *min, *max});
  if (min) return apply("clamp.min", {*this, *min});
  if (max) return apply("clamp.max", {*this, *max});
  fail("clamp", "at least one of min and max must be given");
}

Symbol Symbol::nan_to_num(std::optional<double> nan, std::optional<double> posinf,
                          std::optional<double> neginf) const {
  const Symbol largest = from({.step = {.kind = Step::Kind::largest}}, {*this});
  return apply("nan_to_num", {*this, nan.value_or(0), posinf ? Symbol(*posinf) : largest,
                              neginf ? Symbol(*neginf) : -largest});
}

Symbol Symbol::round(const RoundOptions& options) const {
  if (options.decimals == 0) return round();
  const auto [up, down] = ops::rounding_scales(options.decimals);
  return apply("round.decimals", {*this, up, down});
}

Symbol Symbol::logit(std::optional<double> eps) const {
  return apply("logit", {*this, eps.value_or(ops::no_logit_eps)});
}

Symbol Symbol::gelu(const GeluOptions& options) const {
  const std::string_view approximate = options.approximate;
  if (approximate != "none" && approximate != "tanh")
    fail("gelu", "approximate must be 'none' or 'tanh', got '{}'", approximate);
  return apply(approximate == "tanh" ? "gelu.tanh" : "gelu", {*this});
}

Symbol Symbol::to(DType dtype) const {
  return from({.step = {.kind = Step::Kind::cast, .dtype = dtype}}, {*this});
}
Symbol Symbol::detach() const { return from({.step = {.kind = Step::Kind::detach}}, {*this}); }

Symbol Symbol::sum(const Dims& dim, bool keepdim) const { return closed(*this, Closing::sum, dim, keepdim); }
Symbol Symbol::mean(const Dims& dim, bool keepdim) const {
  return closed(*this, Closing::mean, dim, keepdim);
}
Symbol Symbol::amax(const Dims& dim, bool keepdim) const {
  return closed(*this, Closing::amax, dim, keepdim);
}
Symbol Symbol::amin(const Dims& dim, bool keepdim) const {
  return closed(*this, Closing::amin, dim, keepdim);
}

}  // namespace kiln
