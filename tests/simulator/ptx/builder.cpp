#include "ptx/builder.h"

#include <algorithm>

#include "poison.h"
#include "ptx/warp.h"
#include "violation.h"

namespace sim {
namespace {

uint64_t reserve(size_t& used, const Variable& variable) {
  const size_t offset = round_up(used, variable.alignment);
  used = offset + variable.size;
  return offset;
}

void visit_in_postorder(const std::vector<BasicBlock>& blocks, int block, std::vector<bool>& seen,
                        std::vector<int>& order) {
  if (seen[static_cast<size_t>(block)]) return;
  seen[static_cast<size_t>(block)] = true;
  // The successor further down in the text finishes first and so ends up later: a loop's exit follows its
  // body.
  std::vector<int> successors = blocks[static_cast<size_t>(block)].successors;
  std::stable_sort(successors.begin(), successors.end(), [&](int a, int b) {
    return blocks[static_cast<size_t>(a)].line > blocks[static_cast<size_t>(b)].line;
  });
  for (const int successor : successors) visit_in_postorder(blocks, successor, seen, order);
  order.push_back(block);
}

std::vector<BasicBlock> in_reverse_postorder(std::vector<BasicBlock> blocks) {
  std::vector<bool> seen(blocks.size());
  std::vector<int> order;
  visit_in_postorder(blocks, 0, seen, order);
  std::vector<int> position(blocks.size());
  std::vector<BasicBlock> sorted;
  for (auto block = order.rbegin(); block != order.rend(); ++block) {
    position[static_cast<size_t>(*block)] = static_cast<int>(sorted.size());
    sorted.push_back(std::move(blocks[static_cast<size_t>(*block)]));
  }
  for (BasicBlock& block : sorted) {
    for (int& successor : block.successors) successor = position[static_cast<size_t>(successor)];
  }
  return sorted;
}

}  // namespace

Builder::Builder(const Source& source, const Function& kernel) : source_(source) {
  program_.name = kernel.name;
  program_.frame_bytes = scratch_slot + wide_slot_bytes;
  carry_ = new_slot(false);
  new_block();
  open_scope();
  for (const Variable& parameter : kernel.parameters) {
    const uint64_t offset = reserve(program_.parameter_bytes, parameter);
    program_.parameters.push_back({offset, parameter.size});
    define(parameter.name, {.kind = Symbol::Kind::variable, .space = Space::parameter, .address = offset});
  }
}

Symbol Builder::place(const Variable& variable) {
  Symbol symbol{.kind = Symbol::Kind::variable, .space = variable.space, .address = variable.address};
  if (variable.space == Space::shared) {
    symbol.dynamic = variable.size == 0;
    if (!symbol.dynamic) symbol.address = reserve(program_.shared_bytes, variable);
  } else if (variable.space == Space::local || variable.space == Space::parameter) {
    symbol.space = Space::local;
    symbol.address = reserve(program_.local_bytes, variable);
  }
  return symbol;
}

Symbol Builder::module_symbol(std::string_view name) {
  if (const auto variable = source_.variables.find(name); variable != source_.variables.end()) {
    return place(variable->second);
  }
  if (name == "WARP_SZ") return {.slot = constant(warp_size)};
  constexpr std::array<std::string_view, 8> specials{
      "%tid", "%ntid", "%ctaid", "%nctaid", "%laneid", "%warpid", "%lanemask_lt", "%dynamic_smem_size"};
  const auto* special = std::find(specials.begin(), specials.end(), name.substr(0, name.find('.')));
  if (special == specials.end()) bad_ptx("unknown name '{}'", name);
  const size_t axis = name.ends_with(".z") ? 2 : (name.ends_with(".y") ? 1 : 0);
  program_.specials.push_back({new_slot(false), static_cast<Special>(special - specials.begin()), axis});
  return {.slot = program_.specials.back().slot};
}

Symbol& Builder::find(std::string_view name) {
  const std::string_view prefix = name.substr(0, name.find_last_not_of("0123456789") + 1);
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    if (const auto found = scope->names.find(name); found != scope->names.end()) return found->second;
    if (const auto found = scope->numbered.find(prefix); found != scope->numbered.end() && prefix != name) {
      return scope->names[name] = found->second;
    }
  }
  const Symbol symbol = module_symbol(name);
  return scopes_.front().names[name] = symbol;
}

Slot Builder::new_slot(bool wide) {
  const auto slot = static_cast<Slot>(program_.frame_bytes);
  program_.frame_bytes += wide ? wide_slot_bytes : narrow_slot_bytes;
  return slot;
}

Slot Builder::slot_of(Symbol& symbol) {
  if (symbol.kind != Symbol::Kind::value) bad_ptx("expected a register");
  if (!symbol.slot) symbol.slot = new_slot(symbol.wide);
  return *symbol.slot;
}

Slot Builder::constant(uint64_t bits, Type type) {
  const bool wide = type.bits == 64;
  const auto [entry, added] = constants_.try_emplace({bits, wide});
  if (added) {
    entry->second = new_slot(wide);
    program_.constants.push_back({entry->second, bits, wide});
  }
  return entry->second;
}

Slot Builder::address_of(const Symbol& symbol, int64_t offset, Type type) {
  const uint64_t address = symbol.address + static_cast<uint64_t>(offset);
  if (!symbol.dynamic) return constant(address, type);
  const bool wide = type.bits == 64;
  dynamic_shared_constants_.push_back(program_.constants.size());
  program_.constants.push_back({new_slot(wide), address, wide});
  return program_.constants.back().slot;
}

Slot Builder::temporary() {
  if (temporaries_used_ == temporaries_.size()) temporaries_.push_back(new_slot(true));
  return temporaries_[temporaries_used_++];
}

Slot Builder::source(const Operand& operand, Type type) {
  if (operand.kind == Operand::Kind::list) bad_ptx("expected a single operand");
  if (is_number(operand.text)) return constant(literal_bits(operand.text, operand.negated, type), type);
  Symbol& symbol = find(operand.text);
  if (symbol.kind == Symbol::Kind::variable) {
    return address_of(symbol, operand.kind == Operand::Kind::address ? 0 : operand.offset, type);
  }
  const Slot slot = slot_of(symbol);
  if (operand.negated) return compute(logic_of("xor", u32), {slot, constant(truth(true))});
  if (symbol.wide == (type.bits == 64)) return slot;
  return compute(symbol.wide ? integer_conversion(u32, u64) : integer_conversion(u64, u32), {slot});
}

Slot Builder::target(const Operand& operand, Type type) {
  if (operand.text == "_") return temporary();
  Symbol& symbol = find(operand.text);
  if (symbol.wide == (type.bits == 64)) return slot_of(symbol);
  if (!symbol.wide) bad_ptx("'{}' is too narrow", operand.text);
  const Type narrow = type.kind == Type::signed_int ? type : type.as_bits();
  widenings_.push_back(
      {.run = integer_conversion(u64, narrow), .out = {slot_of(symbol)}, .in = {temporary()}});
  return widenings_.back().in[0];
}

Instruction& Builder::emit(Handler handler, Slot out, std::initializer_list<Slot> in) {
  if (handler == nullptr) bad_ptx("no such form");
  Instruction instruction{.run = handler, .out = {out}, .line = line_};
  std::copy(in.begin(), in.end(), instruction.in.begin());
  return current().instructions.emplace_back(instruction);
}

Slot Builder::compute(Handler handler, std::initializer_list<Slot> in) {
  return emit(handler, temporary(), in).out[0];
}

void Builder::emit_plain(Handler handler, const Statement& statement, Type result,
                         std::initializer_list<Type> inputs) {
  if (statement.operands.size() != inputs.size() + 1) bad_ptx("expected {} operands", inputs.size() + 1);
  std::array<Slot, 4> in{};
  size_t count = 0;
  for (const Type type : inputs) {
    in[count] = source(statement[count + 1], type);
    ++count;
  }
  emit(handler, target(statement[0], result)).in = in;
}

void Builder::begin_statement(int line) {
  line_ = line;
  current().line = line;
  temporaries_used_ = 0;
}

void Builder::end_statement() {
  for (const Instruction& widening : widenings_) emit(widening.run, widening.out[0], {widening.in[0]});
  widenings_.clear();
}

int Builder::new_block() {
  program_.blocks.emplace_back();
  return static_cast<int>(program_.blocks.size()) - 1;
}

void Builder::end_block(BasicBlock::End end, std::vector<int> successors, int next, Slot selector) {
  current().end = end;
  current().successors = std::move(successors);
  current().selector = selector;
  current_ = next;
  current().line = line_;
}

void Builder::gather_lanes(Slot members) {
  continue_in(new_block());
  current().members = members;
}

void Builder::barrier() {
  program_.has_barrier = true;
  const int next = new_block();
  end_block(BasicBlock::End::barrier, {next}, next);
}

Program Builder::finish() {
  if (!dynamic_shared_constants_.empty()) program_.shared_bytes = round_up(program_.shared_bytes, 16);
  for (const size_t index : dynamic_shared_constants_)
    program_.constants[index].bits += program_.shared_bytes;
  program_.local_bytes = round_up(program_.local_bytes, 16);
  program_.blocks = in_reverse_postorder(std::move(program_.blocks));
  return std::move(program_);
}

}  // namespace sim
