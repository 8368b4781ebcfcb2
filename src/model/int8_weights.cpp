#include "model/int8_weights.h"

#include <algorithm>
#include <unordered_set>

#include "core/layout.h"
#include "core/promotion.h"
#include "model/analysis.h"
#include "ops/matmul/quantised.h"

namespace kiln::model {
namespace {

ops::QuantisedWeight int8_weight_of(const table::Args& a) {
  return {a.tensor("values"), a.tensor("scales"), a.integer("rows"), a.integer("columns")};
}

Tensor int8_product(const table::Args& a) {
  const ops::QuantisedWeight weight = int8_weight_of(a);
  const Tensor bias = a.optional_tensor("bias");
  if (!bias.defined() || bias.shape() == Dims{weight.rows}) return quantised_linear(a.input(), weight, bias);
  return quantised_linear(a.input(), weight).add(bias);
}

constexpr table::Entry int8_linear{"linear(input, bias, values, scales, rows, columns)", table::aten,
                                   [](const table::Args& a) { return int8_product(a); }};
constexpr table::Entry int8_embedding{
    "embedding(input, dtype, values, scales, rows, columns)", table::aten,
    [](const table::Args& a) { return quantised_embedding(a.input(), int8_weight_of(a), a.dtype()); }};

template <const table::Entry& entry>
const table::Overload* overload_of() {
  static const auto* const overload = new table::Overload{&entry, table::parse_signature(entry.signature)};
  return overload;
}

bool is_constant(const Argument* argument, double value) {
  return argument != nullptr && argument->constant.is_number() && argument->constant.real() == value;
}

/// How a node could read an int8 weight.
struct WeightUse {
  const Argument* weight;
  const Argument* input;
  const Argument* bias;
  /// Whether the operand's columns, and not its rows, are what the input is multiplied by.
  bool is_transposed;
};

std::optional<WeightUse> weight_use_of(const Node& node) {
  const std::string& name = node.call_name;
  if (node.overload == nullptr || node.finish != Node::Finish::nothing) return {};
  if (const Argument* dtype = node.find("out_dtype"); dtype != nullptr && !dtype->constant.is_none())
    return {};
  if (name == "embedding") return WeightUse{node.find("weight"), node.find("indices"), nullptr, false};
  if (name == "linear") return WeightUse{node.find("weight"), node.find("input"), node.find("bias"), false};
  if (name == "addmm" && is_constant(node.find("alpha"), 1) && is_constant(node.find("beta"), 1))
    return WeightUse{node.find("mat2"), node.find("mat1"), node.find("input"), true};
  if (name == "mm" || name == "matmul" || name == "linalg_matmul")
    return WeightUse{&node.arguments.at(1), node.arguments.data(), nullptr, true};
  return {};
}

/// For a node that gives its matrix as it is or transposed, which of the two.
std::optional<bool> transposes(const Node& node) {
  if (!makes_views(node) || node.results.size() != 1) return {};
  const std::string& name = node.call_name;
  if (name == "detach" || name == "alias") return false;
  if (name == "t" || name == "numpy_T" || name == "mT") return true;
  const auto is_last = [](const Value& dim) { return dim.integer() % 2 != 0; };
  if (name == "transpose" && node.arguments[1].constant.is_integer() &&
      node.arguments[2].constant.is_integer())
    return is_last(node.arguments[1].constant) != is_last(node.arguments[2].constant);
  if (name == "permute" && node.arguments[1].constant.items().size() == 2)
    return is_last(node.arguments[1].constant.items()[0]);
  return {};
}

class Int8Rewrite {
 public:
  Int8Rewrite(Program& program, std::span<const std::optional<std::size_t>> ties)
      : program_(program), ties_(ties), views_(program.slots.size()), weights_(ties.size()) {}

  void run() {
    std::unordered_set<std::string> names;
    for (const State& state : program_.state) names.insert(state.spec.name);
    for (std::size_t i = 0; i < ties_.size(); ++i) {
      const TensorSpec& spec = program_.state[i].spec;
      if (!ties_[i] || program_.state[i].kind != State::Kind::parameter || spec.sizes.size() != 2 ||
          product(spec.sizes) == 0 || !is_floating_point(spec.dtype) || compute_dtype(spec.dtype) != float32)
        continue;
      views_[program_.state[i].slot] = {i, false};
      if (names.contains(spec.name + values_suffix) || names.contains(spec.name + scales_suffix))
        keep(program_.state[i].slot);
    }
    survey(program_.body);
    for (const Port& port : program_.outputs) keep(port.slot);
    for (const Mutation& mutation : program_.mutations) keep(mutation.source);
    const std::vector<State> exported = replace_state();
    rewrite(program_.body, exported);
  }

 private:
  static constexpr const char* values_suffix = "_int8";
  static constexpr const char* scales_suffix = "_scales";

  /// A slot that shows the whole of one of the state.
  struct View {
    std::size_t state;
    bool is_transposed;
  };

  /// What is known of a tensor, under all its names.
  struct Weight {
    std::optional<bool> is_transposed{};
    bool is_kept = false;
  };

  std::optional<View> view_at(int slot) const { return slot == no_slot ? std::nullopt : views_[slot]; }
  Weight& weight_of(const View& view) { return weights_[*ties_[view.state]]; }

  void keep(int slot) {
    if (const std::optional<View> view = view_at(slot)) weight_of(*view).is_kept = true;
  }

  bool is_converted(int slot) {
    const std::optional<View> view = view_at(slot);
    return view && weight_of(*view).is_transposed && !weight_of(*view).is_kept;
  }

  /// The first of the arguments that a node's blocks get as they are, and which of their inputs that is.
  static std::pair<std::size_t, std::size_t> passed_on(const Node& node) {
    if (node.kind == Node::Kind::cond) return {1, 0};
    const std::size_t first =
        node.kind == Node::Kind::while_loop ? node.blocks[1].outputs.size() : node.arguments.size();
    return {first, first};
  }

  void survey(const Block& block) {
    for (const Node& node : block.nodes) {
      const std::optional<WeightUse> use = weight_use_of(node);
      const std::optional<bool> swaps = transposes(node);
      const auto [first_passed, first_input] = passed_on(node);
      for (std::size_t i = 0; i < node.arguments.size(); ++i) {
        const Argument& argument = node.arguments[i];
        const std::optional<View> view = view_at(argument.slot);
        if (view && i >= first_passed) {
          for (const Block& inner : node.blocks) show(inner.inputs[first_input + i - first_passed], *view);
        } else if (view && i == 0 && swaps) {
          show(node.results[0], {view->state, view->is_transposed != *swaps});
        } else if (view && use && &argument == use->weight) {
          // The scales belong to rows, so a matrix that is read both ways would be needed twice.
          const bool is_transposed = view->is_transposed != use->is_transposed;
          if (std::exchange(weight_of(*view).is_transposed, is_transposed) == !is_transposed)
            keep(argument.slot);
        } else {
          for_each_slot(argument, [&](const Argument& each) { keep(each.slot); });
        }
      }
      for (const Block& inner : node.blocks) survey(inner);
    }
    for (const Argument& output : block.outputs)
      for_each_slot(output, [&](const Argument& each) { keep(each.slot); });
  }

  void show(int slot, const View& view) {
    if (slot != no_slot) views_[slot] = view;
  }

  /// Returns the state as it was, with the slot of each converted weight replaced by that of its values. The
  /// scales have the next one.
  std::vector<State> replace_state() {
    std::vector<State> exported = std::exchange(program_.state, {});
    for (State& state : exported) {
      if (!is_converted(state.slot)) {
        program_.state.push_back(state);
        continue;
      }
      const bool is_transposed = *weight_of(*views_[state.slot]).is_transposed;
      Dims& sizes = state.spec.sizes;
      if (is_transposed) std::swap(sizes[0], sizes[1]);
      state.slot = static_cast<int>(program_.slots.size());
      const auto add = [&](State::Part part, TensorSpec spec) {
        // With no dtype of its own, a slot is left alone by every conversion.
        const auto slot = static_cast<int>(program_.slots.size());
        program_.slots.push_back({.root = slot, .is_used = true});
        program_.state.push_back(
            {State::Kind::persistent_buffer, std::move(spec), slot, state.source, part, is_transposed});
      };
      const Dims shape = ops::quantised_values_shape(sizes[0], sizes[1]);
      add(State::Part::int8_values, {state.spec.name + values_suffix, int8, shape});
      add(State::Part::int8_scales,
          {state.spec.name + scales_suffix, bfloat16, ops::quantised_scales_shape(shape)});
    }
    return exported;
  }

  void rewrite(Block& block, const std::vector<State>& exported) {
    std::erase_if(block.nodes, [&](const Node& node) {
      return transposes(node).has_value() && is_converted(node.arguments[0].slot);
    });
    for (Node& node : block.nodes) {
      // The state's slots last for the whole call, so an inner block reads them directly.
      for (Block& inner : node.blocks) rewrite(inner, exported);
      if (const std::optional<WeightUse> use = weight_use_of(node); use && is_converted(use->weight->slot))
        read_int8(node, *use, exported[views_[use->weight->slot]->state]);
      for (std::size_t i = passed_on(node).first; !node.blocks.empty() && i < node.arguments.size(); ++i) {
        if (is_converted(node.arguments[i].slot)) node.arguments[i] = {};
      }
    }
  }

  static void read_int8(Node& node, const WeightUse& use, const State& weight) {
    const bool is_embedding = node.call_name == "embedding";
    Argument second = use.bias != nullptr ? *use.bias : Argument{};
    if (is_embedding) second = {.constant = weight.spec.dtype, .exported_dtype = weight.spec.dtype};
    node.arguments = {*use.input,
                      second,
                      {.slot = weight.slot},
                      {.slot = weight.slot + 1},
                      {.constant = weight.spec.sizes[0]},
                      {.constant = weight.spec.sizes[1]}};
    node.overload = is_embedding ? overload_of<int8_embedding>() : overload_of<int8_linear>();
    node.call_name = node.overload->entry->name();
    node.has_int8_weight = true;
  }

  Program& program_;
  std::span<const std::optional<std::size_t>> ties_;
  std::vector<std::optional<View>> views_;
  std::vector<Weight> weights_;
};

}  // namespace

void use_int8_weights(Program& program, std::span<const std::optional<std::size_t>> ties) {
  Int8Rewrite(program, ties).run();
  program.has_int8_weights = true;
}

}  // namespace kiln::model
