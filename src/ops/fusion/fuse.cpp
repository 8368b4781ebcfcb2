// From a traced function to the plan for each call.

#include "kiln/fuse.h"

#include <algorithm>

#include "ops/autocast/autocast.h"
#include "ops/fusion/plan.h"
#include "ops/fusion/symbol_node.h"

namespace kiln {

using ops::fusion::fuse_op;

struct FusedFunction::State {
  ops::fusion::Trace trace;
  ops::fusion::GrowingMap<ops::fusion::CallKind, ops::fusion::Plan> plans{};
  /// For calls under autocast, by the type of device.
  ops::fusion::GrowingMap<ops::fusion::CallKind, ops::fusion::Plan> autocast_plans[2]{};

  /// The arguments and then the captured tensors. `storage` holds them if there are both.
  List<Operand> inputs_for(List<Operand> arguments, std::vector<Operand>& storage) const {
    if (static_cast<int>(arguments.size()) != trace.parameters)
      fail(fuse_op, "the function takes {} arguments, got {}", trace.parameters, arguments.size());
    if (trace.captured.empty()) return arguments;
    storage.assign(arguments.begin(), arguments.end());
    storage.insert(storage.end(), trace.captured.begin(), trace.captured.end());
    return storage;
  }

  std::vector<Tensor> run(List<Operand> inputs, ops::fusion::Destinations* destinations) const {
    static_assert(max_fused_inputs <= 64);
    ops::fusion::CallKind kind;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].is_number()) kind.numbers |= std::uint64_t{1} << i;
      if (inputs[i].is_tensor() && ops::tracks(inputs[i].tensor())) kind.tracks = true;
    }
    if (ops::autocast::may_be_on()) {
      const auto is_on_gpu = [](const Operand& each) { return each.is_tensor() && each.tensor().is_cuda(); };
      const DeviceType type =
          std::any_of(inputs.begin(), inputs.end(), is_on_gpu) ? DeviceType::cuda : DeviceType::cpu;
      if (is_autocast_enabled(type)) {
        const ops::NoAutocast no_autocast;
        const auto make = [&] { return make_plan(with_autocast(trace, type), kind); };
        return run_plan(autocast_plans[static_cast<int>(type)].find_or_add(kind, make), inputs, destinations);
      }
    }
    return run_plan(plans.find_or_add(kind, [&] { return make_plan(trace, kind); }), inputs, destinations);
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
  state->trace = ops::fusion::trace_of(parameters, results);
  state_ = std::move(state);
}

std::vector<Tensor> FusedFunction::operator()(List<Operand> arguments) const {
  std::vector<Operand> storage;
  return state_->run(state_->inputs_for(arguments, storage), nullptr);
}

void FusedFunction::into(TensorList destinations, List<Operand> arguments) const {
  if (destinations.size() != state_->trace.results.size()) {
    fail(fuse_op, "the function has {} results, got {} destinations", state_->trace.results.size(),
         destinations.size());
  }
  std::vector<Operand> storage;
  const List<Operand> inputs = state_->inputs_for(arguments, storage);
  ops::fusion::Destinations writes(destinations, inputs);
  std::vector<Tensor> copies;
  writes.finish(writes.tracks() ? state_->run(writes.inputs_to_save(copies), nullptr)
                                : state_->run(inputs, &writes));
}

}  // namespace kiln
