// A program as a .pt2 file, with only the fields that kiln reads.

#include <zip.h>

#include <map>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "io/scratch.h"
#include "schedule/programs/program.h"

namespace kiln::test {
namespace {

using Json = nlohmann::json;

std::string name_of(Slot slot) { return "v" + std::to_string(slot.index); }
Json tagged(const std::string& tag, const Json& value) { return Json::object({{tag, value}}); }
Json tensor_argument(Slot slot) { return tagged("as_tensor", tagged("name", name_of(slot))); }

int code_of(DType dtype) {
  const std::map<DType, int> codes{{int32, 4},   {int64, 5},  {float16, 6},  {float32, 7},
                                   {float64, 8}, {bool_, 12}, {bfloat16, 13}};
  return codes.at(dtype);
}

Json meta_of(const Geometry& geometry) {
  const auto sizes = [](const Dims& dims) {
    Json list = Json::array();
    for (const std::int64_t size : dims) list.push_back(tagged("as_int", size));
    return list;
  };
  return {{"dtype", code_of(geometry.dtype)},
          {"sizes", sizes(geometry.shape)},
          {"strides", sizes(geometry.layout.strides)},
          {"storage_offset", tagged("as_int", geometry.layout.offset)},
          {"layout", 7},
          {"requires_grad", false}};
}

Json value_of(const Argument& argument) {
  Json list = Json::array();
  for (const Slot slot : argument.slots) list.push_back(tagged("name", name_of(slot)));
  if (!list.empty()) return argument.is_list ? tagged("as_tensors", list) : tagged("as_tensor", list[0]);
  const table::Value& value = argument.constant;
  if (value.is_none()) return tagged("as_none", true);
  if (value.is(table::Kind::boolean)) return tagged("as_bool", value.integer() != 0);
  if (value.is(table::Kind::integer)) return tagged("as_int", value.integer());
  if (value.is(table::Kind::real)) return tagged("as_float", value.real());
  if (value.is(table::Kind::dtype)) return tagged("as_scalar_type", code_of(value.dtype()));
  if (!value.is_list()) throw std::logic_error("cannot export " + to_string(value));
  for (const table::Value& item : value.items()) list.push_back(item.integer());
  return tagged("as_ints", list);
}

Json container(const std::string& type, const Json& children) {
  return {{"type", "builtins." + type}, {"context", "[]"}, {"children_spec", children}};
}

Json tuple_of_tensors(std::size_t count) { return container("tuple", Json(count, Json::object())); }

Json graph_module_of(const Program& program) {
  Json graph;
  Json signature;
  std::size_t inputs = 0;
  for (const Given& given : program.givens) {
    const bool is_weight = given.kind == Given::Kind::weight;
    inputs += is_weight ? 0 : 1;
    graph["inputs"].push_back(tensor_argument(given.slot));
    signature["input_specs"].push_back(
        tagged(is_weight ? "parameter" : "user_input", tagged("parameter_name", name_of(given.slot))));
  }
  graph["nodes"] = Json::array();
  for (const Instruction& instruction : program.instructions) {
    Json node = tagged("target", "torch.ops.aten." + instruction.name + ".default");
    for (const Argument& argument : instruction.arguments)
      node["inputs"].push_back({{"name", argument.name}, {"arg", value_of(argument)}});
    node["outputs"].push_back(tensor_argument(instruction.result));
    graph["nodes"].push_back(std::move(node));
  }
  for (const Slot slot : program.held) {
    graph["outputs"].push_back(tensor_argument(slot));
    signature["output_specs"].push_back(tagged("user_output", Json::object()));
  }
  for (int i = 0; i < static_cast<int>(program.geometries.size()); ++i)
    graph["tensor_values"][name_of({i})] = meta_of(program.geometries[i]);

  const Json arguments = Json::array({tuple_of_tensors(inputs), container("dict", Json::array())});
  const Json call{{"in_spec", Json::array({1, container("tuple", arguments)}).dump()},
                  {"out_spec", Json::array({1, tuple_of_tensors(program.held.size())}).dump()}};
  return {{"graph", std::move(graph)},
          {"signature", std::move(signature)},
          {"module_call_graph", Json::array({tagged("signature", call)})}};
}

std::map<std::string, std::string> entries_of(const Program& program) {
  std::map<std::string, std::string> entries{{"archive_format", "pt2"}};
  Json weights = Json::object();
  for (const Given& given : program.givens) {
    if (given.kind != Given::Kind::weight) continue;
    const std::string name = name_of(given.slot);
    const Tensor values = make(given.values).cpu();
    const char* bytes = static_cast<const char*>(values.data_ptr());
    entries["data/weights/" + name].assign(bytes, bytes + values.numel() * values.element_size());
    weights[name] = {{"path_name", name},
                     {"use_pickle", false},
                     {"tensor_meta", meta_of({values.dtype(), values.shape(), row_major(values.shape())})}};
  }
  entries["data/weights/model_weights_config.json"] = tagged("config", weights).dump();
  entries["data/constants/model_constants_config.json"] = tagged("config", Json::object()).dump();
  Json model = tagged("graph_module", graph_module_of(program));
  model["schema_version"] = {{"major", 8}, {"minor", 0}};
  model["range_constraints"] = Json::object();
  entries["models/model.json"] = model.dump();
  return entries;
}

}  // namespace

Model load_as_model(const Program& program) {
  const std::map<std::string, std::string> entries = entries_of(program);
  const ScratchFolder folder;
  const std::string path = folder.path("program.pt2");
  zip_t* archive = zip_open(path.c_str(), ZIP_CREATE, nullptr);
  REQUIRE(archive != nullptr);
  for (const auto& [name, bytes] : entries) {
    const zip_int64_t index =
        zip_file_add(archive, name.c_str(), zip_source_buffer(archive, bytes.data(), bytes.size(), 0), 0);
    zip_set_file_compression(archive, index, ZIP_CM_STORE, 0);
  }
  REQUIRE(zip_close(archive) == 0);
  return load_model(path);
}

Tensors make_inputs(const Program& program) {
  const Tensors givens = program.make_givens();
  Tensors inputs;
  for (std::size_t i = 0; i < givens.size(); ++i) {
    if (program.givens[i].kind != Given::Kind::weight) inputs.push_back(givens[i]);
  }
  return inputs;
}

}  // namespace kiln::test
