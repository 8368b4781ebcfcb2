#include "ops/fusion/trace.h"

#include <algorithm>
#include <unordered_map>

#include "ops/autocast/lists.h"
#include "ops/fusion/symbol_node.h"

namespace kiln::ops::fusion {
namespace {

class TraceWriter {
 public:
  explicit TraceWriter(const std::vector<Symbol>& parameters) {
    for (const Symbol& parameter : parameters) places_[parameter.node().get()] = trace_.parameters++;
  }

  Trace write(const std::vector<Symbol>& results) && {
    for (const Symbol& result : results) visit(*result.node());
    trace_.nodes.resize(trace_.inputs());
    for (const SymbolNode* node : operations_) {
      places_[node] = static_cast<int>(trace_.nodes.size());
      trace_.nodes.push_back({node->step, node->closing, node->closing_dims});
      for (const auto& operand : node->operands)
        trace_.nodes.back().step.operands.push_back(places_.at(operand.get()));
    }
    for (const Symbol& result : results) trace_.results.push_back(places_.at(result.node().get()));
    return std::move(trace_);
  }

 private:
  void visit(const SymbolNode& node) {
    if (!places_.emplace(&node, 0).second) return;
    if (node.captured.defined()) return capture(node);
    if (node.step.kind == Step::Kind::argument && node.closing == Closing::none)
      fail(fuse_op, "the function uses a Symbol from the tracing of another");
    for (const auto& operand : node.operands) visit(*operand);
    operations_.push_back(&node);
  }

  void capture(const SymbolNode& node) {
    std::vector<Tensor>& captured = trace_.captured;
    auto found = std::find_if(captured.begin(), captured.end(),
                              [&](const Tensor& each) { return each.is_same(node.captured); });
    if (found == captured.end()) found = captured.insert(found, node.captured);
    places_[&node] = trace_.parameters + static_cast<int>(found - captured.begin());
  }

  Trace trace_;
  std::unordered_map<const SymbolNode*, int> places_;
  std::vector<const SymbolNode*> operations_;
};

}  // namespace

Trace trace_of(const std::vector<Symbol>& parameters, const std::vector<Symbol>& results) {
  return TraceWriter(parameters).write(results);
}

Trace with_autocast(const Trace& trace, DeviceType type) {
  using autocast::Rule;
  Trace result{trace.parameters, trace.captured, {}, {}};
  std::vector<int> places;
  for (Trace::Node node : trace.nodes) {
    OpName name = node.closing == Closing::sum ? "sum" : "";
    if (node.step.kind == Step::Kind::operation) name = node.step.operation->name;
    const Rule rule = autocast::rule_of(name, type);
    if (rule != Rule::none && rule != Rule::full) fail(fuse_op, "{} cannot be fused under autocast", name);
    for (int& operand : node.step.operands) {
      operand = places[operand];
      if (rule == Rule::none || result.nodes[operand].step.kind == Step::Kind::constant) continue;
      result.nodes.push_back({{.kind = Step::Kind::widen, .operands = {operand}}});
      operand = static_cast<int>(result.nodes.size()) - 1;
    }
    places.push_back(static_cast<int>(result.nodes.size()));
    result.nodes.push_back(std::move(node));
  }
  for (const int node : trace.results) result.results.push_back(places[node]);
  return result;
}

}  // namespace kiln::ops::fusion
