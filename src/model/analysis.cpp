#include "model/analysis.h"

#include <algorithm>

#include "core/layout.h"
#include "model/operators.h"

namespace kiln::model {
namespace {

int first_slot(const Node& node) { return node.arguments.empty() ? no_slot : node.arguments[0].slot; }

bool is_true_constant(const Argument* argument) {
  return argument != nullptr && argument->constant.real() != 0;
}

bool has_running_statistics(const Node& node) {
  const Argument* mean = node.find("running_mean");
  return mean != nullptr && mean->slot != no_slot;
}

/// Whether the node was traced in training, if it would differ in the other mode.
std::optional<bool> mode_of(const Node& node) {
  const std::string& name = node.call_name;
  // Without running statistics, a norm uses the batch's own in both modes.
  if (name.find("_norm") != std::string::npos) {
    if (!has_running_statistics(node)) return {};
    return is_true_constant(node.find("training")) || is_true_constant(node.find("use_input_stats")) ||
           name.find("with_update") != std::string::npos;
  }
  if (name.find("attention") != std::string::npos)
    return is_true_constant(node.find("dropout_p")) ? std::optional(true) : std::nullopt;
  if (node.find("dropout") != nullptr && !is_true_constant(node.find("dropout"))) return {};
  const Argument* flag = node.find("train") != nullptr ? node.find("train") : node.find("training");
  if (flag == nullptr) return {};
  return flag->constant.is_none() || is_true_constant(flag);
}

void find_mode(Program& program) {
  for_each_node(program.body, [&](const Node& node) {
    const std::optional<bool> mode = mode_of(node);
    // A network that trains may still hold frozen batch norms.
    if (!mode || program.is_training) return;
    program.is_training = *mode;
    program.mode_witness = node.target;
  });
}

/// `to` and its kin return their input only when it has the dtype already.
bool may_alias(const Program& program, const Node& node, int source, int result) {
  return program.slots[result].exported_dtype == program.slots[source].exported_dtype ||
         node.call_name == "view";
}

void find_roots_and_writes(Program& program) {
  for_each_node(program.body, [&](const Node& node) {
    if (has_running_statistics(node) && mode_of(node).value_or(false) &&
        !node.call_name.ends_with("_functional")) {
      for (const Argument* statistic : {node.find("running_mean"), node.find("running_var")}) {
        if (statistic != nullptr && statistic->slot != no_slot)
          program.root_of(statistic->slot).is_written = true;
      }
    }
    if (node.arguments.empty() || !(works_in_place(node) || makes_views(node))) return;
    const Argument& first = node.arguments[0];
    if (works_in_place(node) && first.slot != no_slot) program.root_of(first.slot).is_written = true;
    for (std::size_t i = 0; i < node.results.size(); ++i) {
      // `meshgrid` and its kin give a view of each item of a list.
      const int source = i < first.items.size() ? first.items[i].slot : first.slot;
      const int result = node.results[i];
      if (source != no_slot && result != no_slot && may_alias(program, node, source, result))
        program.slots[result].root = program.slots[source].root;
    }
  });
}

/// Whether the strides decide if the node's result is a view or a copy.
bool views_only_some_layouts(const Node& node) {
  constexpr std::string_view names[] = {"view",       "_unsafe_view",   "view_as", "reshape",
                                        "reshape_as", "_reshape_alias", "flatten", "unflatten",
                                        "ravel",      "contiguous"};
  return std::find(std::begin(names), std::end(names), node.call_name) != std::end(names);
}

/// Nothing if the sizes vary and the strides are not simply an order of the dimensions.
std::optional<RecordedLayout> recorded_layout(const Json& json) {
  const TensorMeta meta = tensor_meta_of(json);
  const std::optional<Dims> shape = hints_of(meta.sizes);
  const std::optional<Dims> strides = hints_of(meta.strides);
  if (!shape || !strides) {
    const Dims twos = Dims::filled(static_cast<int>(meta.sizes.size()), 2);
    return RecordedLayout{twos, contiguous_strides(twos)};
  }
  checked_numel("load", *shape);
  const bool all_fixed = is_fixed(meta.sizes) && is_fixed(meta.strides) && meta.offset.formula.empty();
  if (!all_fixed && (!is_dense(*shape, *strides) || meta.offset.hint != 0)) return {};
  return RecordedLayout{*shape, *strides, meta.offset.hint.value_or(0), all_fixed};
}

/// Users pass channels-last and sliced inputs, and kiln's operations may choose other strides than PyTorch's.
/// That changes an answer in two cases: literal strides, and a write through what may or may not be a view.
void find_layouts(Program& program, const std::vector<const Json*>& metas) {
  for_each_node(program.body, [&](Node& node) {
    const int source = first_slot(node);
    if (source == no_slot) return;
    Slot& root = program.root_of(source);
    const bool has_literal_strides = node.call_name.starts_with("as_strided");
    const Json* meta = metas[program.slots[source].root];
    if (has_literal_strides || (root.is_written && views_only_some_layouts(node))) {
      if (meta != nullptr) root.layout = recorded_layout(*meta);
      if (!root.layout && has_literal_strides)
        program.missing.insert("as_strided of a sliced input whose sizes vary");
    } else if (node.call_name == "view" || node.call_name == "_unsafe_view") {
      let_view_copy(node);
    }
  });
}

/// Walks backwards, so the first sight of a slot is its last use. `is_needed` starts with what outlives the
/// block.
void find_releases(Block& block, std::vector<bool>& is_needed) {
  for (const Argument& output : block.outputs)
    for_each_slot(output, [&](const Argument& each) { is_needed[each.slot] = true; });
  for (auto node = block.nodes.rbegin(); node != block.nodes.rend(); ++node) {
    for (int& result : node->results) {
      if (result != no_slot && !is_needed[result]) result = no_slot;
    }
    while (node->results.size() > 1 && node->results.back() == no_slot) node->results.pop_back();
    for (std::size_t i = 0; i < node->arguments.size(); ++i) {
      if (node->overload != nullptr && node->overload->parameters[i].name == "first_only")
        node->arguments[i] = {.constant = node->results.size() == 1};
      for_each_slot(node->arguments[i], [&](const Argument& each) {
        if (!is_needed[each.slot]) node->releases.push_back(each.slot);
        is_needed[each.slot] = true;
      });
    }
    for (Block& inner : node->blocks) find_releases(inner, is_needed);
  }
}

void find_uses(Program& program) {
  for_each_node(program.body, [&](const Node& node) {
    for (const Argument& argument : node.arguments)
      for_each_slot(argument, [&](const Argument& each) { program.slots[each.slot].is_used = true; });
  });
  for (const Port& port : program.outputs) program.slots[port.slot].is_used = true;
  for (const Mutation& mutation : program.mutations)
    program.slots[mutation.target].is_used = program.slots[mutation.source].is_used = true;
}

void find_releases(Program& program) {
  std::vector<bool> is_needed(program.slots.size());
  is_needed[device_slot] = true;
  for (const std::vector<Port>* ports : {&program.inputs, &program.outputs}) {
    for (const Port& port : *ports) is_needed[port.slot] = true;
  }
  for (const State& state : program.state) is_needed[state.slot] = true;
  for (const Mutation& mutation : program.mutations) is_needed[mutation.source] = true;
  find_releases(program.body, is_needed);
}

}  // namespace

bool works_in_place(const Node& node) {
  return node.finish == Node::Finish::copy_back || !plain_form(node.call_name).empty();
}

bool makes_views(const Node& node) {
  return node.overload != nullptr && (node.overload->entry->forms & table::viewing) != 0 &&
         node.finish == Node::Finish::nothing;
}

void analyse(Program& program, const std::vector<const Json*>& metas) {
  find_mode(program);
  find_roots_and_writes(program);
  find_layouts(program, metas);
  // Only now, since the decomposed form writes at the end, where no view can see it.
  for (const Mutation& mutation : program.mutations) program.slots[mutation.target].is_written = true;
  find_uses(program);
  find_releases(program);
}

}  // namespace kiln::model
