// From traced symbols to programs, and choosing among those at each call.

#include "kiln/fuse.h"

#include <algorithm>
#include <unordered_map>

#include "autograd/history.h"
#include "ops/fusion/interned.h"
#include "ops/fusion/symbol_node.h"

namespace kiln {
namespace {

using ops::fusion::Closing;
using ops::fusion::fuse_op;
using ops::fusion::Program;

/// The function's parameters, then the tensors that it captured.
class Inputs {
 public:
  explicit Inputs(const std::vector<Symbol>& parameters) : parameters_(parameters) {}

  int index_of(const SymbolNode& node) {
    if (!node.captured.defined()) {
      const auto found = std::find_if(parameters_.begin(), parameters_.end(),
                                      [&](const Symbol& each) { return each.node().get() == &node; });
      if (found == parameters_.end()) fail(fuse_op, "the function uses a Symbol from the tracing of another");
      return static_cast<int>(found - parameters_.begin());
    }
    auto found = std::find_if(captured_.begin(), captured_.end(),
                              [&](const Tensor& each) { return each.is_same(node.captured); });
    if (found == captured_.end()) found = captured_.insert(found, node.captured);
    return static_cast<int>(parameters_.size() + (found - captured_.begin()));
  }

  const std::vector<Tensor>& captured() const { return captured_; }

 private:
  const std::vector<Symbol>& parameters_;
  std::vector<Tensor> captured_;
};

/// One kernel for some of a function's results.
struct Part {
  const Program* program = nullptr;
  /// The inputs that it uses, in order.
  std::vector<int> inputs;
  ops::fusion::ClosingDims closing;

  std::vector<Operand> select(List<Operand> all) const {
    std::vector<Operand> selected;
    selected.reserve(inputs.size());
    for (const int input : inputs) selected.push_back(all[input]);
    return selected;
  }

  std::vector<Tensor> run(List<Operand> all) const {
    return program->run(inputs.size() == all.size() ? all : select(all), closing);
  }
};

/// Numbers the nodes that some results need: the arguments first, then each operation after its operands.
class PartWriter {
 public:
  explicit PartWriter(Inputs& inputs) : inputs_(inputs) {}

  Part write(const std::vector<const SymbolNode*>& results) {
    Part part{.inputs = {}, .closing = results.front()->closing_dims};
    for (const SymbolNode* result : results) visit(value_of(*result));
    for (const SymbolNode* node : arguments_) part.inputs.push_back(inputs_.index_of(*node));
    std::sort(part.inputs.begin(), part.inputs.end());
    part.inputs.erase(std::unique(part.inputs.begin(), part.inputs.end()), part.inputs.end());

    ops::fusion::Graph graph;
    graph.steps.resize(part.inputs.size());
    for (const SymbolNode* node : arguments_) {
      steps_[node] = static_cast<int>(
          std::find(part.inputs.begin(), part.inputs.end(), inputs_.index_of(*node)) - part.inputs.begin());
    }
    for (const SymbolNode* node : operations_) {
      steps_[node] = static_cast<int>(graph.steps.size());
      graph.steps.push_back(node->step);
      for (const auto& operand : node->operands)
        graph.steps.back().operands.push_back(steps_.at(operand.get()));
    }
    for (const SymbolNode* result : results)
      graph.results.push_back({steps_.at(&value_of(*result)), result->closing});
    part.program = &ops::interned<Program>(to_text(graph));
    return part;
  }

  /// What a result is before its closing reduction.
  static const SymbolNode& value_of(const SymbolNode& result) {
    return result.closing == Closing::none ? result : *result.operands[0];
  }

 private:
  void visit(const SymbolNode& node) {
    if (!steps_.emplace(&node, 0).second) return;
    for (const auto& operand : node.operands) visit(*operand);
    (node.step.kind == ops::fusion::Step::Kind::argument ? arguments_ : operations_).push_back(&node);
  }

  Inputs& inputs_;
  std::unordered_map<const SymbolNode*, int> steps_;
  std::vector<const SymbolNode*> arguments_;
  std::vector<const SymbolNode*> operations_;
};

/// How one result is computed when it cannot share a kernel with the others.
struct SingleResult {
  Part part;
  Closing closing = Closing::none;
  /// For amax and amin, whose gradient goes to the elements that equal the result. Values that another kernel
  /// computed again could differ in the last bit, so while gradients are recorded they are stored.
  std::optional<Part> unreduced;

  Tensor run(List<Operand> inputs, bool tracks) const {
    if (!unreduced || !tracks) return part.run(inputs)[0];
    const Tensor values = unreduced->run(inputs)[0];
    return closing == Closing::amax ? values.amax(part.closing.dims, part.closing.keepdim)
                                    : values.amin(part.closing.dims, part.closing.keepdim);
  }
};

}  // namespace

struct FusedFunction::State {
  int arity = 0;
  std::vector<Tensor> captured;
  std::vector<SingleResult> singles;
  /// One kernel for all the results, unless they are reduced over different dimensions.
  std::optional<Part> whole;

  bool fits_one_kernel(List<Operand> inputs, bool tracks) const {
    if (!whole) return false;
    std::optional<Dims> shape;
    for (const SingleResult& single : singles) {
      if (tracks && single.unreduced) return false;
      if (single.part.inputs.size() == whole->inputs.size()) continue;
      // A result that leaves an input out may be smaller than the others.
      if (!shape) shape = ops::Meeting(fuse_op, whole->select(inputs)).shape();
      if (ops::Meeting(fuse_op, single.part.select(inputs)).shape() != *shape) return false;
    }
    return true;
  }

  std::vector<Tensor> run(List<Operand> inputs) const {
    const bool tracks = std::any_of(inputs.begin(), inputs.end(), [](const Operand& input) {
      return input.is_tensor() && ops::tracks(input.tensor());
    });
    if (fits_one_kernel(inputs, tracks)) return whole->run(inputs);
    std::vector<Tensor> results;
    for (const SingleResult& single : singles) results.push_back(single.run(inputs, tracks));
    return results;
  }
};

FusedFunction::FusedFunction(int arity, const Body& body) {
  if (arity < 1 || arity > max_fused_inputs)
    fail(fuse_op, "the function must take 1 to {} arguments, got {}", max_fused_inputs, arity);
  if (!body) fail(fuse_op, "the function is empty");
  std::vector<Symbol> parameters;
  parameters.reserve(arity);
  for (int i = 0; i < arity; ++i) parameters.emplace_back(std::make_shared<const SymbolNode>());
  const std::vector<Symbol> results = body(parameters);
  if (results.empty()) fail(fuse_op, "the function returns nothing");

  auto state = std::make_shared<State>();
  Inputs inputs(parameters);
  std::vector<const SymbolNode*> nodes;
  bool reduce_alike = true;
  for (const Symbol& result : results) {
    const SymbolNode& node = *nodes.emplace_back(result.node().get());
    reduce_alike &= (node.closing == Closing::none) == (nodes[0]->closing == Closing::none) &&
                    node.closing_dims == nodes[0]->closing_dims;
    SingleResult& single =
        state->singles.emplace_back(SingleResult{PartWriter(inputs).write({&node}), node.closing, {}});
    if (node.closing == Closing::amax || node.closing == Closing::amin)
      single.unreduced = PartWriter(inputs).write({&PartWriter::value_of(node)});
  }
  if (reduce_alike) state->whole = PartWriter(inputs).write(nodes);
  state->arity = arity;
  state->captured = inputs.captured();
  state_ = std::move(state);
}

std::vector<Tensor> FusedFunction::operator()(List<Operand> arguments) const {
  if (static_cast<int>(arguments.size()) != state_->arity)
    fail(fuse_op, "the function takes {} arguments, got {}", state_->arity, arguments.size());
  if (state_->captured.empty()) return state_->run(arguments);
  std::vector<Operand> inputs(arguments.begin(), arguments.end());
  inputs.insert(inputs.end(), state_->captured.begin(), state_->captured.end());
  return state_->run(inputs);
}

}  // namespace kiln
