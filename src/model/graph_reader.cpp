#include "model/graph_reader.h"

#include <fmt/core.h>

#include "io/input.h"
#include "kiln/creation.h"

namespace kiln::model {
namespace {

constexpr std::string_view higher_order_prefix = "torch.ops.higher_order.";
constexpr std::int64_t strided_layout = 7;

NamedArgument constant_argument(const Value& value) { return {"", {.constant = value}, value}; }

Value likeness_of_tensor() {
  static const auto* const value = new Value(empty({0}, {.device = Device()}));
  return *value;
}

/// The name of a value that a node or a graph defines, and a value of its kind.
struct Defined {
  const std::string* name = nullptr;
  Value likeness{};
};

/// One for each value in the argument, a list flattened. A constant has no name.
void add_definitions(std::vector<Defined>& found, const Json& argument) {
  const Union given(argument);
  if (given.tag == "as_tensor")
    return found.push_back({&text_of(field(given.value, "name")), likeness_of_tensor()});
  if (given.tag == "as_tensors") {
    for (const Json& item : items_of(given.value))
      found.push_back({&text_of(field(item, "name")), likeness_of_tensor()});
    return;
  }
  if (!given.tag.starts_with("as_sym_")) return found.push_back({});
  const Value likeness = given.tag.starts_with("as_sym_int")
                             ? Value(0)
                             : (given.tag.starts_with("as_sym_bool") ? Value(false) : Value(0.0));
  for (const Json& item :
       given.value.is_array() ? std::span(items_of(given.value)) : std::span(&given.value, 1)) {
    const Union symbol(item);
    found.push_back({symbol.tag == "as_name" ? &text_of(symbol.value) : nullptr, likeness});
  }
}

std::vector<Defined> definitions_in(const Json& arguments) {
  std::vector<Defined> found;
  for (const Json& argument : items_of(arguments)) add_definitions(found, argument);
  return found;
}

/// The innermost module's path, from "key,path,class;key,path,class".
std::string module_of(const Json& node) {
  const Json* metadata = optional_field(node, "metadata");
  const Json* stack = metadata != nullptr ? optional_field(*metadata, "nn_module_stack") : nullptr;
  if (stack == nullptr) return {};
  std::string_view text = text_of(*stack);
  text.remove_prefix(text.rfind(';') + 1);
  text.remove_prefix(text.find(',') + 1);
  return std::string(text.substr(0, text.find(',')));
}

MemoryFormat memory_format_from_code(std::int64_t code) {
  // kiln has no channels-last form of rank 5, and a layout changes no value.
  return code == 2 ? channels_last : (code == 4 ? preserve_format : contiguous_format);
}

}  // namespace

std::optional<DType> GraphReader::read_dtype(const Json& code) {
  const std::optional<DType> dtype = dtype_from_code(integer_of(code));
  if (!dtype) program_.missing.insert("the dtype " + dtype_name_from_code(integer_of(code)));
  return dtype;
}

int GraphReader::define(const std::string& name, bool is_tensor, Value likeness) {
  const int number = static_cast<int>(program_.slots.size());
  Slot slot{.root = number};
  const Json* meta = is_tensor ? optional_field(field(graph_, "tensor_values"), name) : nullptr;
  if (meta != nullptr) {
    slot.exported_dtype = slot.dtype = read_dtype(field(*meta, "dtype"));
    if (integer_of(field(*meta, "layout")) != strided_layout) program_.missing.insert("sparse tensors");
  }
  program_.slots.push_back(slot);
  metas_.push_back(meta);
  values_.insert_or_assign(name, NamedArgument{"", {.slot = number}, std::move(likeness)});
  return number;
}

int GraphReader::define_input(const Json& argument) {
  std::vector<Defined> found;
  add_definitions(found, argument);
  if (found.size() != 1) throw Damage("a graph's input is a list");
  return found[0].name != nullptr ? define(*found[0].name, found[0].likeness.is_tensor(), found[0].likeness)
                                  : no_slot;
}

NamedArgument GraphReader::named_value(const std::string& name) const {
  const auto found = values_.find(name);
  if (found == values_.end()) throw Damage(fmt::format("{} is used before it is made", io::excerpt(name)));
  return found->second;
}

NamedArgument GraphReader::read_list(std::string_view item_tag, const Json& list) {
  NamedArgument result{"", {}, std::vector<Value>()};
  bool is_constant = true;
  std::vector<Value> constants;
  for (const Json& item : items_of(list)) {
    const Argument& added = result.argument.items.emplace_back(read_single(item_tag, item).argument);
    is_constant = is_constant && added.slot == no_slot && added.items.empty();
    constants.push_back(added.constant);
  }
  return is_constant ? constant_argument(std::move(constants)) : result;
}

NamedArgument GraphReader::read_single(std::string_view tag, const Json& value) {
  if (tag == "as_tensor") return named_value(text_of(field(value, "name")));
  if (tag == "as_name") return named_value(text_of(value));
  if (tag == "as_none") return constant_argument({});
  if (tag == "as_int") return constant_argument(integer_of(value));
  if (tag == "as_float") return constant_argument(real_of(value));
  if (tag == "as_bool") return constant_argument(flag_of(value));
  if (tag == "as_string") return constant_argument(text_of(value));
  if (tag == "as_device") return {"", {.slot = device_slot}, Device()};
  if (tag == "as_memory_format") return constant_argument(memory_format_from_code(integer_of(value)));
  if (tag == "as_layout") return constant_argument({});
  if (tag == "as_scalar_type") {
    NamedArgument result = constant_argument(read_dtype(value).value_or(float32));
    result.argument.exported_dtype = result.likeness.dtype();
    return result;
  }
  if (tag == "as_sym_int" || tag == "as_sym_bool" || tag == "as_sym_float" || tag == "as_optional_tensor")
    return read_argument(value);
  if (tag == "as_int_lists" || tag == "as_float_lists")
    return read_list(tag == "as_int_lists" ? "as_ints" : "as_floats", value);
  if (tag.ends_with('s') && value.is_array()) return read_list(tag.substr(0, tag.size() - 1), value);
  program_.missing.insert(fmt::format("arguments of the kind {}", io::excerpt(tag)));
  return constant_argument({});
}

NamedArgument GraphReader::read_argument(const Json& argument) {
  const Union given(argument);
  return read_single(given.tag, given.value);
}

std::vector<NamedArgument> GraphReader::read_flat(std::span<const Json> inputs) {
  std::vector<NamedArgument> flat;
  for (const Json& input : inputs) {
    const NamedArgument each = read_argument(field(input, "arg"));
    if (!each.likeness.is_list()) flat.push_back(each);
    for (const Argument& item : each.argument.items) flat.push_back({"", item, {}});
    for (const Value& item : each.argument.constant.items()) flat.push_back(constant_argument(item));
  }
  return flat;
}

GraphReader GraphReader::reader_of(const Json& input) const {
  GraphReader inner(program_, metas_, field(field(field(input, "arg"), "as_graph"), "graph"));
  inner.is_in_no_grad_ = is_in_no_grad_;
  inner.autocast_ = autocast_;
  return inner;
}

Block GraphReader::read_block(const Json& input) {
  GraphReader inner = reader_of(input);
  Block block;
  for (const Json& each : items_of(field(inner.graph_, "inputs")))
    block.inputs.push_back(inner.define_input(each));
  inner.read_nodes(block);
  for (const Json& each : items_of(field(inner.graph_, "outputs")))
    block.outputs.push_back(inner.read_argument(each).argument);
  return block;
}

/// `cond(condition, then, otherwise, operands)` and `while_loop(condition, body, carried, others)`.
void GraphReader::read_control_flow(Node& node, std::span<const Json> inputs) {
  if (inputs.size() != 4) throw Damage(fmt::format("expected 4 arguments, got {}", inputs.size()));
  const bool is_cond = node.kind == Node::Kind::cond;
  if (is_cond) node.arguments.push_back(read_argument(field(inputs[0], "arg")).argument);
  for (const Json& input : inputs.subspan(is_cond ? 1 : 0, 2)) node.blocks.push_back(read_block(input));
  const std::vector<NamedArgument> operands = read_flat(inputs.subspan(is_cond ? 3 : 2));
  for (const NamedArgument& operand : operands) node.arguments.push_back(operand.argument);
  const bool fits =
      node.blocks[0].inputs.size() == operands.size() && node.blocks[1].inputs.size() == operands.size() &&
      (is_cond ? node.blocks[0].outputs.size() == node.blocks[1].outputs.size()
               : node.blocks[0].outputs.size() == 1 && node.blocks[1].outputs.size() <= operands.size());
  if (!fits) throw Damage("its graphs do not fit its operands");
}

/// `wrap_with_set_grad_enabled(enabled, graph, ...)` and `wrap_with_autocast(device, dtype, enabled, cache,
/// graph, ...)` become marks on the graph's nodes, so that no analysis has to look through them.
void GraphReader::inline_wrapper(const Json& json, bool is_autocast, Block& block) {
  const std::span<const Json> inputs = items_of(field(json, "inputs"));
  const std::size_t graph_at = is_autocast ? 4 : 1;
  if (inputs.size() <= graph_at) throw Damage("it has no graph");
  GraphReader inner = reader_of(inputs[graph_at]);
  const bool is_enabled = flag_of(field(field(inputs[is_autocast ? 2 : 0], "arg"), "as_bool"));
  if (is_autocast) {
    const Value dtype = read_argument(field(inputs[1], "arg")).likeness;
    const bool is_half =
        dtype.is(table::Kind::dtype) && (dtype.dtype() == float16 || dtype.dtype() == bfloat16);
    inner.autocast_ = {.dtype = is_half ? std::optional(dtype.dtype()) : std::nullopt,
                       .enabled = is_enabled && (is_half || dtype.is_none())};
  } else {
    inner.is_in_no_grad_ = !is_enabled;
  }

  const auto bind = [](GraphReader& reader, const Json& names, const std::vector<NamedArgument>& values) {
    const std::vector<Defined> definitions = definitions_in(names);
    if (definitions.size() != values.size())
      throw Damage("its graph does not fit its operands or its results");
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (definitions[i].name != nullptr)
        reader.values_.insert_or_assign(*definitions[i].name,
                                        NamedArgument{"", values[i].argument, definitions[i].likeness});
    }
  };
  bind(inner, field(inner.graph_, "inputs"), read_flat(inputs.subspan(graph_at + 1)));
  inner.read_nodes(block);
  std::vector<NamedArgument> results;
  for (const Json& each : items_of(field(inner.graph_, "outputs")))
    results.push_back(inner.read_argument(each));
  // A graph that only writes returns None or nothing, and its node may say either.
  const std::vector<Defined> wanted = definitions_in(field(json, "outputs"));
  if (std::any_of(wanted.begin(), wanted.end(), [](const Defined& each) { return each.name != nullptr; }))
    bind(*this, field(json, "outputs"), results);
}

void GraphReader::read_node(const Json& json, Block& block) {
  Node node{.is_in_no_grad = is_in_no_grad_,
            .autocast = autocast_,
            .target = text_of(field(json, "target")),
            .module = module_of(json)};
  if (is_annotation(node.target)) return;
  const std::string higher_order =
      node.target.starts_with(higher_order_prefix) ? node.target.substr(higher_order_prefix.size()) : "";
  if (higher_order == "wrap_with_set_grad_enabled" || higher_order == "wrap_with_autocast")
    return inline_wrapper(json, higher_order == "wrap_with_autocast", block);

  ++program_.operation_counts[node.target];
  std::optional<std::string> lacking;
  if (higher_order == "cond" || higher_order == "while_loop") {
    node.kind = higher_order == "cond" ? Node::Kind::cond : Node::Kind::while_loop;
    read_control_flow(node, items_of(field(json, "inputs")));
  } else {
    std::vector<NamedArgument> arguments;
    for (const Json& input : items_of(field(json, "inputs"))) {
      if (!higher_order.empty()) break;
      arguments.push_back(read_argument(field(input, "arg")));
      arguments.back().name = text_of(field(input, "name"));
    }
    lacking = resolve_operator(node, std::move(arguments));
  }
  for (const Defined& result : definitions_in(field(json, "outputs"))) {
    if (result.name != nullptr && node.name.empty()) node.name = *result.name;
    node.results.push_back(result.name != nullptr
                               ? define(*result.name, result.likeness.is_tensor(), result.likeness)
                               : no_slot);
  }
  if (const Json* name = optional_field(json, "name")) node.name = text_of(*name);
  if (lacking) {
    program_.missing.insert(*lacking);
  } else {
    block.nodes.push_back(std::move(node));
  }
}

void GraphReader::read_nodes(Block& block) {
  for (const Json& json : items_of(field(graph_, "nodes"))) {
    try {
      read_node(json, block);
    } catch (const Damage& damage) {
      throw Damage(
          fmt::format("in a node of {}: {}", io::excerpt(text_of(field(json, "target"))), damage.what()));
    }
  }
}

}  // namespace kiln::model
