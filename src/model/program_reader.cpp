#include "model/program_reader.h"

#include <fmt/core.h>

#include "kiln/error.h"
#include "model/analysis.h"
#include "model/graph_reader.h"
#include "model/nesting.h"

namespace kiln::model {
namespace {

constexpr std::int64_t schema_major = 8;

/// Reads the signature, which says what each of the graph's inputs and outputs is.
class ProgramReader {
 public:
  explicit ProgramReader(const Json& json)
      : json_(json),
        module_(field(json, "graph_module")),
        graph_(field(module_, "graph")),
        reader_(program_, metas_, graph_) {
    program_.slots.push_back({.root = device_slot});
    metas_.push_back(nullptr);
  }

  ExportedProgram read() && {
    if (const Json* version = optional_field(json_, "torch_version"))
      program_.torch_version = text_of(*version);
    read_inputs();
    reader_.read_nodes(program_.body);
    read_outputs();
    check_.add_ranges(field(json_, "range_constraints"));
    if (const Json* guards = optional_field(json_, "guards_code")) {
      for (const Json& guard : items_of(*guards))
        noting_what_is_missing([&] { check_.add_guard(text_of(guard)); });
    }
    analyse(program_, metas_);
    return {std::move(program_), std::move(check_)};
  }

 private:
  void noting_what_is_missing(const std::function<void()>& work) {
    try {
      work();
    } catch (const Error& error) {
      program_.missing.insert(error.what());
    }
  }

  /// The graph's inputs or outputs, once they are known to pair with the signature's.
  const std::vector<Json>& paired(std::string_view in_graph, const std::vector<Json>& specs) const {
    const std::vector<Json>& values = items_of(field(graph_, in_graph));
    if (values.size() != specs.size())
      throw Damage(
          fmt::format("the graph has {} {}, and its signature {}", values.size(), in_graph, specs.size()));
    return values;
  }

  std::vector<SymbolicSize> sizes_of(int slot) const {
    if (slot == no_slot || metas_[slot] == nullptr)
      throw Damage("an input or an output has no recorded shape");
    return tensor_meta_of(*metas_[slot]).sizes;
  }

  TensorSpec spec_at(std::string name, int slot) const {
    const std::vector<SymbolicSize> sizes = sizes_of(slot);
    return spec_of(std::move(name), program_.slots[slot].dtype.value_or(float32), sizes);
  }

  static const Leaf& next_leaf(const std::vector<Leaf>& leaves, std::size_t& used) {
    if (used == leaves.size()) throw Damage("the graph has more inputs or outputs than their tree");
    return leaves[used++];
  }

  void read_inputs() {
    program_.input_nesting = read_input_nesting(module_);
    const std::vector<Leaf> leaves = leaves_of(program_.input_nesting);
    std::size_t used = 0;
    const std::vector<Json>& specs = items_of(field(field(module_, "signature"), "input_specs"));
    const std::vector<Json>& values = paired("inputs", specs);
    for (std::size_t i = 0; i < specs.size(); ++i) {
      const Union spec(specs[i]);
      const int slot = reader_.define_input(values[i]);
      if (spec.tag == "user_input" || spec.tag == "constant_input") {
        add_user_input(values[i], slot, next_leaf(leaves, used));
      } else if (spec.tag == "parameter" || spec.tag == "buffer" || spec.tag == "tensor_constant") {
        add_state(spec, slot);
      } else {
        program_.missing.insert("inputs of the kind " + io::excerpt(spec.tag));
      }
    }
    if (used != leaves.size()) throw Damage("the graph has fewer inputs than their tree");
  }

  void add_state(const Union& spec, int slot) {
    State::Kind kind = spec.tag == "parameter" ? State::Kind::parameter : State::Kind::constant;
    if (spec.tag == "buffer")
      kind = flag_of(field(spec.value, "persistent")) ? State::Kind::persistent_buffer
                                                      : State::Kind::transient_buffer;
    const std::string& name = text_of(field(spec.value, spec.tag + "_name"));
    program_.state.push_back({kind, spec_at(name, slot), slot});
    state_slots_[name] = slot;
  }

  void add_user_input(const Json& value, int slot, const Leaf& leaf) {
    if (slot == no_slot) {
      *leaf.nesting = {.kind = Nesting::Kind::constant,
                       .value = reader_.read_argument(value).argument.constant};
      return check_.add_constant(leaf.path, leaf.nesting->value);
    }
    const Union given(value);
    const bool is_number = given.tag != "as_tensor";
    const std::string& name = text_of(field(given.value, is_number ? "as_name" : "name"));
    std::vector<SymbolicSize> sizes;
    if (is_number) {
      program_.slots[slot].exported_dtype = program_.slots[slot].dtype =
          given.tag == "as_sym_int" ? int64 : (given.tag == "as_sym_bool" ? bool_ : float64);
      if (given.tag == "as_sym_int")
        sizes.push_back(symbolic_size_of(field(field(graph_, "sym_int_values"), name)));
    } else {
      sizes = sizes_of(slot);
    }
    leaf.nesting->position = program_.inputs.size();
    program_.inputs.push_back(
        {is_number ? TensorSpec{name, *program_.slots[slot].dtype} : spec_at(name, slot), slot, is_number});
    input_slots_[name] = slot;
    noting_what_is_missing([&] { check_.add_input(leaf.path, sizes); });
  }

  void read_outputs() {
    program_.output_nesting = read_output_nesting(module_);
    const std::vector<Leaf> leaves = leaves_of(program_.output_nesting);
    std::size_t used = 0;
    const std::vector<Json>& specs = items_of(field(field(module_, "signature"), "output_specs"));
    const std::vector<Json>& values = paired("outputs", specs);
    for (std::size_t i = 0; i < specs.size(); ++i) {
      const Union spec(specs[i]);
      const NamedArgument value = reader_.read_argument(values[i]);
      if (spec.tag == "user_output" || spec.tag == "loss_output") {
        add_user_output(value, next_leaf(leaves, used));
      } else if (spec.tag.ends_with("_mutation")) {
        add_mutation(spec, value);
      } else {
        program_.missing.insert("outputs of the kind " + io::excerpt(spec.tag));
      }
    }
    if (used != leaves.size()) throw Damage("the graph has fewer outputs than their tree");
  }

  void add_user_output(const NamedArgument& value, const Leaf& leaf) {
    if (!value.likeness.is_tensor()) {
      *leaf.nesting = {.kind = Nesting::Kind::constant, .value = value.argument.constant};
      return;
    }
    leaf.nesting->position = program_.outputs.size();
    const int slot = value.argument.slot;
    program_.outputs.push_back(
        {spec_at(leaf.path.empty() ? "output" : join_path(leaf.path, '.'), slot), slot});
  }

  void add_mutation(const Union& spec, const NamedArgument& value) {
    const std::string kind = spec.tag.substr(0, spec.tag.rfind('_'));
    const std::string& name = text_of(field(spec.value, kind + "_name"));
    const std::map<std::string, int>& slots = kind == "user_input" ? input_slots_ : state_slots_;
    const auto target = slots.find(name);
    if (target == slots.end() || value.argument.slot == no_slot)
      throw Damage(fmt::format("the graph changes {}, which it does not have", io::excerpt(name)));
    program_.mutations.push_back({target->second, value.argument.slot});
  }

  const Json& json_;
  const Json& module_;
  const Json& graph_;
  Program program_;
  std::vector<const Json*> metas_;
  GraphReader reader_;
  InputCheck check_;
  std::map<std::string, int> state_slots_;
  std::map<std::string, int> input_slots_;
};

}  // namespace

ExportedProgram read_program(const Archive& archive) {
  const Json json = archive.read_json("models/" + archive.model_name() + ".json");
  const Json& version = field(json, "schema_version");
  const std::int64_t major = integer_of(field(version, "major"));
  if (major != schema_major) {
    archive.refuse_with_advice(fmt::format(
        "its schema has version {}.{}, which is {} than the {}.x of PyTorch 2.10 to 2.13 that this kiln "
        "reads",
        major, integer_of(field(version, "minor")), major > schema_major ? "newer" : "older", schema_major));
  }
  return ProgramReader(json).read();
}

}  // namespace kiln::model
