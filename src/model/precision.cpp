#include "model/precision.h"

#include <algorithm>

#include "model/analysis.h"

namespace kiln::model {
namespace {

bool is_one_of(const std::string& name, std::initializer_list<std::string_view> names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

/// A matrix product, a convolution or attention: what autocast runs in the narrow dtype.
bool is_product(const Node& node) {
  const std::string& name = node.call_name;
  return name.starts_with("conv") || name.find("scaled_dot_product") != std::string::npos ||
         is_one_of(name, {"linear", "matmul", "linalg_matmul", "mm", "bmm", "addmm", "baddbmm", "addbmm",
                          "mv", "addmv", "einsum", "tensordot", "bilinear", "_convolution", "lstm", "gru",
                          "lstm_cell", "gru_cell"});
}

/// An additive mask may hold float32's lowest value, which is -inf in any narrower dtype.
bool is_mask(const Node& node, const Argument& argument) {
  return &argument == node.find("attn_mask") || &argument == node.find("attn_bias");
}

/// Whether the node only puts other elements into its first argument.
bool only_stores(const Node& node) {
  const Argument* accumulates = node.find("accumulate");
  return is_one_of(node.call_name, {"copy_", "index_copy_", "index_put_"}) &&
         (accumulates == nullptr || (accumulates->slot == no_slot && accumulates->constant.real() == 0));
}

class Precision {
 public:
  Precision(const Program& program, std::optional<DType> dtype)
      : program_(program),
        dtype_(dtype),
        is_learned_(program.slots.size()),
        is_weight_(program.slots.size()) {
    if (dtype) find_weights();
  }

  std::optional<DType> dtype_of(int slot) const {
    const Slot& own = program_.slots[slot];
    if (!is_float(slot)) return own.exported_dtype;
    return is_weight_[own.root] ? dtype_ : widened(*own.exported_dtype);
  }

  void set_casts(Node& node) const {
    for (Argument& argument : node.arguments) {
      // `view(dtype)` reads bytes, and its result is converted like any other.
      if (argument.exported_dtype && node.call_name != "view")
        argument.constant = widened(*argument.exported_dtype);
      for_each_slot(argument, [&](Argument& each) {
        const std::optional<DType> wanted =
            is_float(each.slot) ? wanted_dtype(node, argument, each.slot) : std::nullopt;
        each.cast = wanted != dtype_of(each.slot) ? wanted : std::nullopt;
      });
    }
  }

 private:
  bool is_float(int slot) const {
    const std::optional<DType> dtype = slot != no_slot ? program_.slots[slot].exported_dtype : std::nullopt;
    return dtype && is_floating_point(*dtype);
  }

  DType widened(DType exported) const {
    return dtype_ && is_floating_point(exported) && element_size(*dtype_) > element_size(exported) ? *dtype_
                                                                                                   : exported;
  }

  /// Products of what no parameter touches, such as a rotary table's, need all their digits. baddbmm adds a
  /// mask in the attention that models spell out. A product by an int8 weight is narrow already.
  bool takes_dtype(const Node& node) const {
    if (!dtype_ || !is_product(node) || node.call_name == "baddbmm" || node.has_int8_weight) return false;
    return std::any_of(node.results.begin(), node.results.end(),
                       [&](int slot) { return slot != no_slot && is_learned_[slot]; });
  }

  void spread_learning(const Block& block, bool is_learned_within) {
    for (const int slot : block.inputs) {
      if (slot != no_slot) is_learned_[slot] = is_learned_within;
    }
    for (const Node& node : block.nodes) {
      bool is_learned = node.has_int8_weight;
      for (const Argument& argument : node.arguments)
        for_each_slot(argument,
                      [&](const Argument& each) { is_learned = is_learned || is_learned_[each.slot]; });
      for (const Block& inner : node.blocks) spread_learning(inner, is_learned);
      // Sizes, positions and masks are not learned, though they may come from an embedding's shape.
      for (const int slot : node.results) {
        if (is_float(slot)) is_learned_[slot] = is_learned;
      }
    }
  }

  void find_weights() {
    std::vector<bool> is_parameter(program_.slots.size());
    for (const State& state : program_.state) is_parameter[state.slot] = state.kind == State::Kind::parameter;
    is_learned_ = is_parameter;
    spread_learning(program_.body, false);
    const std::vector<bool> is_cache = find_caches();
    for_each_node(program_.body, [&](const Node& node) {
      if (!takes_dtype(node)) return;
      for (const Argument& argument : node.arguments) {
        for_each_slot(argument, [&](const Argument& each) {
          const int root = program_.slots[each.slot].root;
          const bool is_eligible = program_.slots[root].is_written ? is_cache[root] : is_parameter[root];
          if (is_eligible && is_float(root) && !is_mask(node, argument)) is_weight_[root] = true;
        });
      }
    });
  }

  /// The buffers that are only stored into and read by products, as a KV cache is. Rounding their elements as
  /// they come in gives the same results as converting the whole buffer in every call.
  std::vector<bool> find_caches() const {
    std::vector<bool> is_cache(program_.slots.size());
    // Neither kind is in the state dict. The static cache of transformers is exported as constants.
    for (const State& state : program_.state)
      is_cache[state.slot] =
          state.kind == State::Kind::transient_buffer || state.kind == State::Kind::constant;
    const auto exclude = [&](int slot) { is_cache[program_.slots[slot].root] = false; };
    const auto exclude_all = [&](const Argument& argument) {
      for_each_slot(argument, [&](const Argument& each) { exclude(each.slot); });
    };
    for (const Port& port : program_.outputs) exclude(port.slot);
    for (const Mutation& mutation : program_.mutations) exclude(mutation.target), exclude(mutation.source);
    for_each_node(program_.body, [&](const Node& node) {
      for (const Argument& argument : node.arguments) {
        const bool is_first = &argument == node.arguments.data();
        if (is_first && argument.slot != no_slot && passes_on(node, argument.slot)) continue;
        if (!takes_dtype(node) || is_mask(node, argument) || works_in_place(node)) exclude_all(argument);
      }
      for (const Block& inner : node.blocks)
        std::for_each(inner.outputs.begin(), inner.outputs.end(), exclude_all);
    });
    return is_cache;
  }

  /// Whether the node uses no value of its first argument, and gives at most views of it in its own dtype.
  bool passes_on(const Node& node, int first) const {
    if (only_stores(node) || node.call_name.starts_with("sym_")) return true;
    return makes_views(node) && node.find("dtype") == nullptr &&
           std::all_of(node.results.begin(), node.results.end(), [&](int result) {
             return result == no_slot || program_.slots[result].root == program_.slots[first].root;
           });
  }

  /// The file has no casts in an autocast region, but it records the dtype that each result had.
  DType autocast_dtype(const Node& node, DType own) const {
    const int result = node.results.empty() ? no_slot : node.results[0];
    if (!node.autocast || !node.autocast->enabled || !is_float(result) || own == float64 ||
        makes_views(node) || works_in_place(node))
      return own;
    const DType recorded = *program_.slots[result].exported_dtype;
    const bool narrows =
        is_product(node) || is_one_of(node.call_name, {"prelu", "rnn_tanh_cell", "rnn_relu_cell"});
    return narrows || element_size(recorded) > element_size(own) ? recorded : own;
  }

  std::optional<DType> wanted_dtype(const Node& node, const Argument& argument, int slot) const {
    const DType exported = *program_.slots[slot].exported_dtype;
    if (takes_dtype(node)) return is_mask(node, argument) && *dtype_ != float64 ? float32 : *dtype_;
    const bool is_first = &argument == node.arguments.data();
    if (const int target = only_stores(node) ? node.arguments[0].slot : no_slot;
        target != no_slot && is_weight_[program_.slots[target].root])
      return dtype_;
    if (node.call_name == "view" && node.find("dtype") != nullptr) return exported;
    // These only pick elements of a weight, so it need not be converted whole.
    if (is_first && (makes_views(node) || node.call_name.starts_with("sym_"))) return {};
    if (node.call_name == "embedding") return {};
    return widened(autocast_dtype(node, exported));
  }

  const Program& program_;
  std::optional<DType> dtype_;
  /// Whether a slot's values depend on a parameter.
  std::vector<bool> is_learned_;
  /// Whether a root is a parameter or a cache that a product reads.
  std::vector<bool> is_weight_;
};

}  // namespace

std::vector<std::optional<DType>> slot_dtypes(const Program& program, std::optional<DType> dtype) {
  const Precision precision(program, dtype);
  std::vector<std::optional<DType>> dtypes;
  for (std::size_t slot = 0; slot < program.slots.size(); ++slot)
    dtypes.push_back(precision.dtype_of(static_cast<int>(slot)));
  return dtypes;
}

void set_precision(Program& program, std::optional<DType> dtype) {
  const Precision precision(program, dtype);
  for (std::size_t slot = 0; slot < program.slots.size(); ++slot)
    program.slots[slot].dtype = precision.dtype_of(static_cast<int>(slot));
  for_each_node(program.body, [&](Node& node) { precision.set_casts(node); });
}

}  // namespace kiln::model
