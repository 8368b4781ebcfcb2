#include "model/nesting.h"

namespace kiln::model {
namespace {

const Json& call_signature(const Json& graph_module) {
  const std::vector<Json>& calls = items_of(field(graph_module, "module_call_graph"));
  if (calls.empty()) throw Damage("the call of the module is missing");
  return field(calls[0], "signature");
}

/// The keys that a container's context holds, in whichever form its type writes them; else none.
std::vector<std::string> context_keys(const Json& graph_module, const Json& context, std::size_t count) {
  Json list = context;
  if (context.is_string()) {
    const Json* tuples = optional_field(graph_module, "treespec_namedtuple_fields");
    const Json* tuple = tuples != nullptr ? optional_field(*tuples, text_of(context)) : nullptr;
    if (tuple != nullptr) list = field(*tuple, "field_names");
    if (text_of(context).starts_with('[')) list = parse_json(text_of(context));
  }
  if (list.is_object()) list = list.value("dict_context", Json());
  // A dataclass lists the fields that have values, and then those that are None.
  if (list.is_array() && !list.empty() && list[0].is_array()) list = Json(list[0]);
  if (!list.is_array() || list.size() != count) return {};
  std::vector<std::string> keys;
  for (const Json& key : list) keys.push_back(key.is_string() ? text_of(key) : key.dump());
  return keys;
}

Nesting read_tree(const Json& graph_module, const Json& spec) {
  const Json* type = optional_field(spec, "type");
  if (type == nullptr) return {.kind = Nesting::Kind::tensor};
  Nesting nesting;
  for (const Json& child : items_of(field(spec, "children_spec")))
    nesting.items.push_back(read_tree(graph_module, child));
  if (const Json* context = optional_field(spec, "context"))
    nesting.keys = context_keys(graph_module, *context, nesting.items.size());
  const std::string& name = text_of(*type);
  const bool is_dict = name.ends_with("dict") || name.ends_with("Dict");
  if (name.ends_with("list")) nesting.kind = Nesting::Kind::list;
  if (nesting.keys.size() == nesting.items.size() && (is_dict || !nesting.keys.empty()))
    nesting.kind = is_dict ? Nesting::Kind::dict : Nesting::Kind::record;
  return nesting;
}

Nesting read_specification(const Json& graph_module, std::string_view name) {
  const Json versioned = parse_json(text_of(field(call_signature(graph_module), name)));
  if (items_of(versioned).size() != 2) throw Damage("a tree's specification has no version");
  return read_tree(graph_module, versioned[1]);
}

void add_leaves(Nesting& nesting, std::vector<std::string>& path, std::vector<Leaf>& leaves) {
  if (nesting.kind == Nesting::Kind::tensor || nesting.kind == Nesting::Kind::constant) {
    // Each leaf has a copy, so a long key above many leaves could exhaust memory.
    if (join_path(path, '.').size() > 1024)
      throw Damage("an input or an output has a name of more than 1024 bytes");
    return leaves.push_back({&nesting, path});
  }
  for (std::size_t i = 0; i < nesting.items.size(); ++i) {
    path.push_back(nesting.keys.empty() ? std::to_string(i) : nesting.keys[i]);
    add_leaves(nesting.items[i], path, leaves);
    path.pop_back();
  }
}

}  // namespace

Nesting read_input_nesting(const Json& graph_module) {
  Nesting call = read_specification(graph_module, "in_spec");
  if (call.items.size() != 2 || call.items[1].kind != Nesting::Kind::dict)
    throw Damage("the inputs are not arguments and keywords");
  const Json* names = optional_field(call_signature(graph_module), "forward_arg_names");
  Nesting record{.kind = Nesting::Kind::record, .items = std::move(call.items[0].items)};
  for (std::size_t i = 0; i < record.items.size(); ++i) {
    const bool is_named = names != nullptr && i < items_of(*names).size();
    record.keys.push_back(is_named ? text_of((*names)[i]) : "args_" + std::to_string(i));
  }
  const Nesting& keywords = call.items[1];
  record.items.insert(record.items.end(), keywords.items.begin(), keywords.items.end());
  record.keys.insert(record.keys.end(), keywords.keys.begin(), keywords.keys.end());
  return record;
}

Nesting read_output_nesting(const Json& graph_module) { return read_specification(graph_module, "out_spec"); }

std::vector<Leaf> leaves_of(Nesting& nesting) {
  std::vector<std::string> path;
  std::vector<Leaf> leaves;
  add_leaves(nesting, path, leaves);
  return leaves;
}

std::string join_path(std::span<const std::string> path, char separator) {
  std::string text;
  for (const std::string& step : path) text += &step == path.data() ? step : separator + step;
  return text;
}

}  // namespace kiln::model
