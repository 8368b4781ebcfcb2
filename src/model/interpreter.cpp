#include "model/interpreter.h"

#include <algorithm>

#include "core/tensor_impl.h"
#include "io/input.h"
#include "kiln/autograd.h"
#include "kiln/creation.h"
#include "model/precision.h"
#include "model/schedules.h"
#include "ops/autocast/autocast.h"

namespace kiln::model {
namespace {

/// The tensor itself if it lies as it did at export, else a copy that does.
Tensor in_layout(const Tensor& tensor, const RecordedLayout& layout) {
  const Dims& shape = tensor.shape();
  if (shape.size() != layout.shape.size()) return tensor;
  const Layout order{&layout.shape, &layout.strides};
  const bool is_exact = layout.is_fixed && shape == layout.shape;
  const Dims strides = is_exact ? layout.strides : strides_like(shape, {&order, 1});
  const std::int64_t offset = is_exact ? layout.offset : 0;
  bool fits = tensor.storage_offset() == offset;
  for (int d = 0; d < shape.size(); ++d) fits = fits && (shape[d] == 1 || tensor.stride()[d] == strides[d]);
  if (fits || tensor.numel() == 0) return tensor;
  const Tensor memory = zeros(checked_add("forward", offset, span_of("forward", shape, strides)),
                              {.dtype = tensor.dtype(), .device = tensor.device()});
  return memory.as_strided(shape, strides, offset).copy_(tensor);
}

bool holds(const Value& condition) {
  return condition.is_tensor() ? condition.tensor().item<bool>() : condition.real() != 0;
}

Value cloned(const Value& views) {
  if (views.is_tensor()) return views.tensor().clone({contiguous_format});
  std::vector<Value> copies;
  for (const Value& view : views.items()) copies.push_back(cloned(view));
  return copies;
}

/// A part of a larger tensor is copied, or each place in that would need a schedule of its own.
Tensor on_own_storage(const Tensor& input) {
  const TensorImpl& self = impl(input);
  const auto bytes = static_cast<std::size_t>(self.numel) * element_size(self.dtype);
  return self.storage->bytes() == bytes ? input : input.clone();
}

/// The slots of one call.
class Frame {
 public:
  Frame(const Program& program, Device device, Schedules* schedules, Coverage* coverage)
      : program_(program),
        schedules_(schedules),
        coverage_(coverage),
        follows_autocast_(is_autocast_enabled(device.type())),
        values_(program.slots.size()) {
    values_[device_slot] = device;
  }

  /// Puts an input or a piece of state in its slot.
  void lend(int slot, const Tensor& tensor, bool is_state) {
    store(slot, tensor, is_state);
    if (program_.slots[slot].is_written) written_.emplace_back(slot, tensor);
  }

  void lend_number(int slot, const Tensor& tensor) { values_[slot] = tensor.item(); }

  void run(const Block& block) {
    for (std::span nodes(block.nodes); !nodes.empty(); nodes = nodes.subspan(1)) {
      if (schedules_ != nullptr) nodes = nodes.subspan(run_scheduled(nodes));
      if (nodes.empty()) return;
      coverage_ != nullptr ? run_dry(nodes.front()) : run_and_release(nodes.front());
    }
  }

  std::vector<Tensor> finish() {
    std::vector<Tensor> outputs;
    outputs.reserve(program_.outputs.size());
    for (const Port& port : program_.outputs) outputs.push_back(apart_from_writes(port.slot));
    std::vector<Tensor> sources;
    for (const Mutation& mutation : program_.mutations) sources.push_back(apart_from_writes(mutation.source));
    for (std::size_t i = 0; i < sources.size(); ++i)
      write(program_.mutations[i].target, tensor_at(program_.mutations[i].target), sources[i]);
    for (const auto& [slot, lent] : written_) {
      if (!lent.is_same(tensor_at(slot))) write(slot, lent, tensor_at(slot));
    }
    return outputs;
  }

 private:
  Frame(const Frame& outer, std::vector<Value> values)
      : program_(outer.program_), follows_autocast_(outer.follows_autocast_), values_(std::move(values)) {}

  std::size_t run_scheduled(std::span<const Node> nodes) {
    return schedules_->run(nodes, values_, [&](const Node& node, std::vector<Value>& slots) {
      Frame recorder(*this, std::move(slots));
      recorder.run_and_release(node);
      slots = std::move(recorder.values_);
    });
  }

  void run_and_release(const Node& node) {
    try {
      std::optional<NoGradGuard> no_grad;
      if (node.is_in_no_grad) no_grad.emplace();
      std::optional<AutocastGuard> region;
      if (follows_autocast_ && node.autocast) region.emplace(*node.autocast);
      run(node);
    } catch (const OutOfMemoryError& error) {
      throw OutOfMemoryError(fmt::format("forward: in {}: {}", place_of(node), error.what()));
    } catch (const Error& error) {
      fail("forward", "in {}: {}", place_of(node), error.what());
    }
    for (const int slot : node.releases) values_[slot] = Value();
  }

  /// Guessed sizes of a split, as of the tokens among experts, would seldom add up. The last takes what is
  /// left.
  void fit_guessed_sizes(const Node& node) {
    const Argument* sizes = node.find("split_sizes");
    const Argument* dim = node.find("dim");
    if (sizes == nullptr || dim == nullptr || sizes->items.empty() || sizes->items.back().slot == no_slot)
      return;
    const Value input = value_of(node.arguments[0]);
    if (!input.is_tensor()) return;
    std::int64_t left = input.tensor().size(value_of(*dim).integer());
    for (const Argument& size : sizes->items) left -= value_of(size).integer();
    Value& last = values_[sizes->items.back().slot];
    last = last.integer() + left;
  }

  void run_dry(const Node& node) {
    try {
      fit_guessed_sizes(node);
      run_and_release(node);
      coverage_->finished.insert(&node);
    } catch (const Error& error) {
      // An assertion may well fail on a guess, and no node needs anything of it.
      if (std::any_of(node.results.begin(), node.results.end(), [](int slot) { return slot != no_slot; }))
        throw;
      coverage_->last_error = error.what();
    }
  }

  const Tensor& tensor_at(int slot) const {
    if (!values_[slot].is_tensor())
      fail("forward", "the graph returns {} where it declares a tensor", to_string(values_[slot]));
    return values_[slot].tensor();
  }

  /// A result that shows a buffer would change with the next call.
  Tensor apart_from_writes(int slot) const {
    const Tensor& tensor = tensor_at(slot);
    const bool is_shared = std::any_of(written_.begin(), written_.end(),
                                       [&](const auto& each) { return tensor.is_alias_of(each.second); });
    return is_shared ? tensor.clone() : tensor;
  }

  /// State keeps no history: the decomposed form has lost the `no_grad` that its writes were made under.
  void write(int slot, const Tensor& target, const Tensor& source) const {
    const bool is_input = std::any_of(program_.inputs.begin(), program_.inputs.end(),
                                      [&](const Port& port) { return port.slot == slot; });
    const GradModeGuard mode(is_input && is_grad_enabled());
    target.copy_(source);
  }

  void store(int slot, Value value, bool is_state = false) {
    if (slot == no_slot) return;
    const Slot& kept = program_.slots[slot];
    if (value.is_tensor()) {
      const DType dtype = value.tensor().dtype();
      if (kept.dtype && dtype != *kept.dtype) {
        const bool is_free =
            follows_autocast_ && !is_state && is_left_to_autocast(dtype) && is_left_to_autocast(kept.dtype);
        if (!is_free) value = value.tensor().to(*kept.dtype);
      }
      if (kept.layout) value = in_layout(value.tensor(), *kept.layout);
    }
    values_[slot] = std::move(value);
  }

  /// Hands the value's items, or the value, to the results from `next` on.
  void store_flat(const Node& node, const Value& value, std::size_t& next) {
    if (!value.is_list()) {
      if (next < node.results.size()) store(node.results[next], value);
      ++next;
    }
    for (const Value& item : value.items()) store_flat(node, item, next);
  }

  void store_results(const Node& node, Value value) {
    if (node.results.size() == 1 && !value.is_list()) return store(node.results[0], std::move(value));
    std::size_t count = 0;
    store_flat(node, value, count);
    if (count < node.results.size() && node.results.back() != no_slot)
      fail(node.call_name, "the graph reads {} results, but these sizes give {}", node.results.size(), count);
  }

  Value value_of(const Argument& argument) const {
    if (argument.slot != no_slot) {
      const Value& value = values_[argument.slot];
      return argument.cast && value.is_tensor() ? Value(value.tensor().to(*argument.cast)) : value;
    }
    return argument.items.empty() ? argument.constant : Value(values_of(argument.items));
  }

  std::vector<Value> values_of(std::span<const Argument> arguments) const {
    std::vector<Value> values;
    values.reserve(arguments.size());
    for (const Argument& argument : arguments) values.push_back(value_of(argument));
    return values;
  }

  Value call_entry(const Node& node) {
    addresses_.clear();
    // Nothing in it may move.
    made_.reserve(node.arguments.size());
    for (const Argument& argument : node.arguments) {
      if (argument.cast || !argument.items.empty()) {
        addresses_.push_back(&made_.emplace_back(value_of(argument)));
      } else {
        addresses_.push_back(argument.slot != no_slot ? &values_[argument.slot] : &argument.constant);
      }
    }
    const table::Args args(node.call_name, node.overload->parameters, addresses_.data());
    Value result = node.finish == Node::Finish::copy_back ? call_and_copy_back(node, args)
                                                          : node.overload->entry->run(args);
    made_.clear();
    return node.finish == Node::Finish::clone ? cloned(result) : std::move(result);
  }

  Value call_and_copy_back(const Node& node, const table::Args& args) {
    const Tensor target = args.tensor(node.overload->parameters.at(0).name);
    // Backward may need what is about to be overwritten.
    const Value kept = target.requires_grad() && is_grad_enabled() ? target.clone() : target;
    addresses_[0] = &kept;
    // Autocast leaves an in-place operator alone.
    const ops::NoAutocast no_autocast;
    return target.copy_(node.overload->entry->run(args).tensor());
  }

  std::vector<Value> call_block(const Block& block, const std::vector<Value>& operands) {
    for (std::size_t i = 0; i < operands.size(); ++i) store(block.inputs[i], operands[i]);
    run(block);
    return values_of(block.outputs);
  }

  Value branch(const Node& node) {
    const std::vector<Value> operands = values_of(std::span(node.arguments).subspan(1));
    const int taken = holds(value_of(node.arguments[0])) ? 0 : 1;
    if (coverage_ != nullptr) {
      try {
        call_block(node.blocks[1 - taken], operands);
      } catch (const Error& error) {
        coverage_->last_error = error.what();  // The condition may be what keeps these sizes from it.
      }
    }
    return call_block(node.blocks[taken], operands);
  }

  Value loop(const Node& node) {
    // Its sizes and numbers may change at every turn, and their schedules would crowd out the others.
    Schedules* const schedules = std::exchange(schedules_, nullptr);
    std::vector<Value> operands = values_of(node.arguments);
    for (std::int64_t turn = 0;; ++turn) {
      const bool goes_on = holds(call_block(node.blocks[0], operands)[0]);
      if (coverage_ != nullptr ? turn == 2 : !goes_on) break;
      const std::vector<Value> carried = call_block(node.blocks[1], operands);
      std::copy(carried.begin(), carried.end(), operands.begin());
    }
    schedules_ = schedules;
    operands.resize(node.blocks[1].outputs.size());
    return operands;
  }

  void run(const Node& node) {
    switch (node.kind) {
      case Node::Kind::operation:
        return store_results(node, call_entry(node));
      case Node::Kind::arithmetic:
        return store_results(node, calculate(*node.arithmetic, values_of(node.arguments)));
      case Node::Kind::cond:
        return store_results(node, branch(node));
      case Node::Kind::while_loop:
        return store_results(node, loop(node));
    }
  }

  const Program& program_;
  Schedules* schedules_ = nullptr;
  Coverage* coverage_ = nullptr;
  /// Whether the caller's autocast chooses the dtypes, where otherwise the file's records do.
  bool follows_autocast_;
  std::vector<Value> values_;
  /// The inputs and the state that the call writes, as they were lent.
  std::vector<std::pair<int, Tensor>> written_;
  // One call's arguments, kept here so that a node allocates nothing for them.
  std::vector<const Value*> addresses_;
  std::vector<Value> made_;
};

}  // namespace

std::string place_of(const Node& node) {
  return fmt::format("the node {} ({}) of {}", io::excerpt(node.name),
                     io::printable(short_target(node.target)),
                     node.module.empty() ? "the top module" : "the module " + io::excerpt(node.module));
}

std::vector<Tensor> run_program(const Program& program, std::span<Tensor* const> state, TensorList inputs,
                                Device device, Schedules* schedules, Coverage* coverage) {
  Frame frame(program, device, schedules, coverage);
  for (std::size_t i = 0; i < state.size(); ++i) {
    if (program.slots[program.state[i].slot].is_used) frame.lend(program.state[i].slot, *state[i], true);
  }
  // A write to one input may be meant to show in another.
  const bool may_copy = schedules != nullptr &&
                        std::none_of(program.inputs.begin(), program.inputs.end(),
                                     [&](const Port& port) { return program.slots[port.slot].is_written; });
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Port& port = program.inputs[i];
    if (port.is_number) {
      frame.lend_number(port.slot, inputs[i]);
    } else {
      const Slot& slot = program.slots[port.slot];
      frame.lend(port.slot, may_copy && !slot.layout ? on_own_storage(inputs[i]) : inputs[i], false);
    }
  }
  frame.run(program.body);
  return frame.finish();
}

}  // namespace kiln::model
