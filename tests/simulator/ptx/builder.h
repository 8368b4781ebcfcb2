#pragma once

#include <map>
#include <unordered_map>

#include "ptx/program.h"
#include "ptx/statement.h"

namespace sim {

/// What a name stands for.
struct Symbol {
  enum class Kind : uint8_t { value, variable, label };

  Kind kind = Kind::value;
  bool wide = false;             ///< a value of 64 bits
  std::optional<Slot> slot{};    ///< a value's, from its first use on
  Space space = Space::generic;  ///< a variable's
  uint64_t address = 0;
  bool dynamic = false;       ///< dynamic shared memory, whose place is known only at the end
  std::vector<int> blocks{};  ///< a label's block, or all of a branch table's
};

/// Collects a Program: resolves names, hands out slots and appends instructions to the current basic block.
class Builder {
 public:
  Builder(const Source& source, const Function& kernel);

  // Names.
  void open_scope() { scopes_.emplace_back(); }
  void close_scope() { scopes_.pop_back(); }
  void define(std::string_view name, const Symbol& symbol) { scopes_.back().names[name] = symbol; }
  /// Defines `prefix` followed by any number, as ".reg .b32 %r<9>" does.
  void define_numbered(std::string_view prefix, const Symbol& symbol) {
    scopes_.back().numbered[prefix] = symbol;
  }
  /// Gives a shared or local variable its memory.
  Symbol place(const Variable& variable);
  Symbol& find(std::string_view name);

  // Operands. A register may be wider than the instruction's type, so these add conversions where needed.
  Slot source(const Operand& operand, Type type);
  Slot target(const Operand& operand, Type type);
  Slot constant(uint64_t bits, Type type = u32);
  /// A slot that lasts for the current statement.
  Slot temporary();
  Slot carry() const { return carry_; }

  // Instructions.
  Instruction& emit(Handler handler, Slot out, std::initializer_list<Slot> in = {});
  /// Emits into a temporary.
  Slot compute(Handler handler, std::initializer_list<Slot> in);
  /// Emits "d, a, b, ..." with the given types for d and for each input.
  void emit_plain(Handler handler, const Statement& statement, Type result,
                  std::initializer_list<Type> inputs);
  void begin_statement(int line);
  void end_statement();

  // Control flow.
  int new_block();
  /// Ends the current block, and goes on in `next`.
  void end_block(BasicBlock::End end, std::vector<int> successors, int next, Slot selector = 0);
  void continue_in(int block) { end_block(BasicBlock::End::jump, {block}, block); }
  /// What follows waits for the lanes in the mask `members`.
  void gather_lanes(Slot members);
  void barrier();

  Program finish();

 private:
  struct Scope {
    std::unordered_map<std::string_view, Symbol> names;
    std::unordered_map<std::string_view, Symbol> numbered;
  };

  Slot new_slot(bool wide);
  Slot slot_of(Symbol& symbol);
  Slot address_of(const Symbol& symbol, int64_t offset, Type type);
  Symbol module_symbol(std::string_view name);
  BasicBlock& current() { return program_.blocks[static_cast<size_t>(current_)]; }

  const Source& source_;
  Program program_;
  std::vector<Scope> scopes_;
  std::map<std::pair<uint64_t, bool>, Slot> constants_;
  std::vector<size_t> dynamic_shared_constants_;
  std::vector<Slot> temporaries_;
  size_t temporaries_used_ = 0;
  std::vector<Instruction> widenings_;
  Slot carry_ = 0;
  int current_ = 0;
  int line_ = 0;
};

// Each family of instructions emits the statements that it knows, and returns false for the others.
bool decode_integer(Builder& builder, Statement& statement);
bool decode_bitwise(Builder& builder, Statement& statement);
bool decode_floating(Builder& builder, Statement& statement);
bool decode_comparison(Builder& builder, Statement& statement);
bool decode_conversion(Builder& builder, Statement& statement);
bool decode_memory(Builder& builder, Statement& statement);
bool decode_collective(Builder& builder, Statement& statement);
bool decode_tensor_cores(Builder& builder, Statement& statement);

// Pieces that several families use.
Handler copy_of(Type type);
Handler selection_of(Type type);
/// "and", "or" or "xor"; null for another name.
Handler logic_of(std::string_view name, Type type);
Handler integer_conversion(Type to, Type from);
/// An access with its address and space, which takes those modifiers; then the same, emitted.
Instruction addressed(Builder& builder, Statement& statement, const Operand& address);
void emit_access(Builder& builder, Handler handler, Instruction access);
Handler transfer_of_four_words(bool write);
/// Replaces a subnormal float32 by zero.
Slot flushed(Builder& builder, Slot value);
/// Emits a floating-point handler under the rounding, ".ftz" and ".sat" modifiers of a statement.
void emit_rounded(Builder& builder, Statement& statement, Handler handler, Type type, bool flush,
                  std::array<Slot, 3> in);

}  // namespace sim
