#pragma once

// From a graph in JSON to blocks of resolved nodes.

#include <unordered_map>

#include "model/operators.h"
#include "model/program.h"
#include "model/schema.h"

namespace kiln::model {

/// One graph of the file, whose names are its own. What kiln lacks goes to `Program::missing`.
class GraphReader {
 public:
  /// `metas` has, for each slot, what the file records of its tensor, or null.
  GraphReader(Program& program, std::vector<const Json*>& metas, const Json& graph)
      : program_(program), metas_(metas), graph_(graph) {}

  /// Gives an input of the graph a slot of its own; `no_slot` if it is a constant.
  int define_input(const Json& argument);
  /// Appends the nodes, once the inputs are defined.
  void read_nodes(Block& block);
  NamedArgument read_argument(const Json& argument);

 private:
  int define(const std::string& name, bool is_tensor, Value likeness);
  NamedArgument named_value(const std::string& name) const;
  NamedArgument read_single(std::string_view tag, const Json& value);
  NamedArgument read_list(std::string_view item_tag, const Json& list);
  std::optional<DType> read_dtype(const Json& code);
  /// The arguments with their lists flattened.
  std::vector<NamedArgument> read_flat(std::span<const Json> inputs);

  void read_node(const Json& json, Block& block);
  void read_control_flow(Node& node, std::span<const Json> inputs);
  void inline_wrapper(const Json& json, bool is_autocast, Block& block);
  Block read_block(const Json& input);
  GraphReader reader_of(const Json& input) const;

  Program& program_;
  std::vector<const Json*>& metas_;
  const Json& graph_;
  std::unordered_map<std::string, NamedArgument> values_;
  bool is_in_no_grad_ = false;
  std::optional<AutocastOptions> autocast_;
};

}  // namespace kiln::model
