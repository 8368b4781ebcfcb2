#pragma once

// A model as kiln runs it: entries of the table over numbered slots, all resolved at load.

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "kiln/autocast.h"
#include "kiln/model.h"
#include "model/arithmetic.h"
#include "table/lookup.h"

namespace kiln::model {

inline constexpr int no_slot = -1;
/// Holds the model's device, which is what every device in the file means.
inline constexpr int device_slot = 0;

/// What a node is given for one parameter: a slot, a constant, or a list with a slot in it.
struct Argument {
  int slot = no_slot;
  Value constant{};
  std::vector<Argument> items{};
  /// The tensor is first converted to this.
  std::optional<DType> cast{};
  /// For a constant that is a dtype, what the file says.
  std::optional<DType> exported_dtype{};
};

/// Calls `visit` with the argument, or each of its items, that is a slot.
template <class SomeArgument, class Visit>
void for_each_slot(SomeArgument& argument, const Visit& visit) {
  if (argument.slot != no_slot) visit(argument);
  for (auto& item : argument.items) for_each_slot(item, visit);
}

struct Node;

struct Block {
  std::vector<int> inputs;
  std::vector<Node> nodes;
  std::vector<Argument> outputs;
};

struct Node {
  enum class Kind : std::uint8_t { operation, arithmetic, cond, while_loop };

  Kind kind = Kind::operation;
  const table::Overload* overload = nullptr;
  const Arithmetic* arithmetic = nullptr;
  /// The name under which the entry is called.
  std::string call_name{};
  /// What is done about an operator that the table has only in another form.
  enum class Finish : std::uint8_t { nothing, copy_back, clone } finish = Finish::nothing;
  /// One for each of an entry's parameters. Those of `cond` are the condition and the operands, and those of
  /// `while_loop` the carried values and then the others.
  std::vector<Argument> arguments{};
  std::vector<Block> blocks{};
  /// One slot for each result, with lists of them flattened; `no_slot` where nothing reads it.
  std::vector<int> results{};
  /// The slots that are not needed after it.
  std::vector<int> releases{};
  bool is_in_no_grad = false;
  /// Those of the innermost of the file's autocast regions, which are for the model's device.
  std::optional<AutocastOptions> autocast{};
  bool has_int8_weight = false;

  // For errors.
  std::string name{};
  std::string target{};
  std::string module{};

  /// The argument for an entry's parameter, or null.
  const Argument* find(std::string_view parameter) const;
};

/// "aten.add.Tensor" for "torch.ops.aten.add.Tensor".
inline std::string_view short_target(std::string_view target) {
  constexpr std::string_view prefix = "torch.ops.";
  return target.substr(target.starts_with(prefix) ? prefix.size() : 0);
}

/// Calls `visit` with each node, those of inner blocks before the node that has them.
template <class SomeBlock, class Visit>
void for_each_node(SomeBlock& block, const Visit& visit) {
  for (auto& node : block.nodes) {
    for (auto& inner : node.blocks) for_each_node(inner, visit);
    visit(node);
  }
}

/// Where a tensor's elements lay at export.
struct RecordedLayout {
  Dims shape;
  Dims strides;
  std::int64_t offset = 0;
  /// Otherwise only the order of the strides holds at other sizes.
  bool is_fixed = false;
};

struct Slot {
  /// Of a tensor, as exported and as it is to be now.
  std::optional<DType> exported_dtype{};
  std::optional<DType> dtype{};
  /// The slot whose memory this one may share; itself if it is no view.
  int root = no_slot;
  /// Whether anything reads or writes it. A tied weight is read under only one of its names.
  bool is_used = false;
  /// Set on a root if a node writes to it, through any view.
  bool is_written = false;
  /// Set on a root whose strides decide an answer.
  std::optional<RecordedLayout> layout{};
};

/// A parameter, a buffer or a constant.
struct State {
  enum class Kind : std::uint8_t { parameter, persistent_buffer, transient_buffer, constant };
  enum class Part : std::uint8_t { whole, int8_values, int8_scales };

  Kind kind;
  TensorSpec spec;
  int slot;
  /// The position, in the state as exported, of the tensor that it is made from.
  std::size_t source = 0;
  Part part = Part::whole;
  /// Whether an int8 part is made from the source's transpose.
  bool is_transposed = false;
};

/// An input or an output that is a tensor.
struct Port {
  TensorSpec spec;
  int slot;
  /// An integer that is passed as a tensor.
  bool is_number = false;
};

/// The decomposed form returns what it would write.
struct Mutation {
  int target;
  int source;
};

struct Program {
  std::vector<Slot> slots{};
  Block body{};
  std::vector<State> state{};
  std::vector<Port> inputs{};
  std::vector<Port> outputs{};
  std::vector<Mutation> mutations{};
  Nesting input_nesting{};
  Nesting output_nesting{};

  bool has_int8_weights = false;
  bool is_training = false;
  /// The target of a node that would differ in the other mode; empty if there is none.
  std::string mode_witness{};

  std::string torch_version{};
  std::map<std::string, std::int64_t> operation_counts{};
  std::set<std::string> missing{};

  Slot& root_of(int slot) { return slots[slots[slot].root]; }
  const Slot& root_of(int slot) const { return slots[slots[slot].root]; }
};

}  // namespace kiln::model
