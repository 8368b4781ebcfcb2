// Instructions that threads carry out together: shuffles, votes and barriers.
#include <algorithm>

#include "poison.h"
#include "ptx/builder.h"
#include "ptx/warp.h"
#include "violation.h"

namespace sim {
namespace {

enum class Shuffle : uint8_t { up, down, butterfly, index };

/// Inputs: the value, the lane or distance, the segment and clamp, the member mask.
template <Shuffle mode>
void shuffle(Warp& warp, const Instruction& instruction) {
  std::array<uint32_t, warp_size> values;
  std::array<uint32_t, warp_size> in_range;
  for (uint32_t lane = 0; lane < warp_size; ++lane) {
    const uint32_t operand = warp.lanes<uint32_t>(instruction.in[1])[lane] & 31;
    const uint32_t control = warp.lanes<uint32_t>(instruction.in[2])[lane];
    const uint32_t segment = control >> 8 & 31;
    const auto bound = static_cast<int>((lane & segment) | (control & 31 & ~segment));
    uint32_t from = (lane & segment) | (operand & ~segment);
    if (mode == Shuffle::up) from = lane - operand;
    if (mode == Shuffle::down) from = lane + operand;
    if (mode == Shuffle::butterfly) from = lane ^ operand;
    const bool valid =
        mode == Shuffle::up ? static_cast<int>(from) >= bound : static_cast<int>(from) <= bound;
    if (!valid) from = lane;
    // Reading a lane that takes no part gives an undefined value.
    const bool takes_part = ((warp.active & warp.lanes<uint32_t>(instruction.in[3])[lane]) >> from & 1) != 0;
    values[lane] =
        takes_part ? warp.lanes<uint32_t>(instruction.in[0])[from] : static_cast<uint32_t>(poison_bits);
    in_range[lane] = truth(valid);
  }
  warp.assign<uint32_t>(instruction.out[0], [&](int lane) { return values[static_cast<size_t>(lane)]; });
  warp.assign<uint32_t>(instruction.out[1], [&](int lane) { return in_range[static_cast<size_t>(lane)]; });
}

void active_mask(Warp& warp, const Instruction& instruction) {
  warp.assign<uint32_t>(instruction.out[0], [active = warp.active](int) { return active; });
}

void ballot(Warp& warp, const Instruction& instruction) {
  const LaneMask votes = warp.lanes_where(instruction.in[0]);
  const uint32_t* members = warp.lanes<uint32_t>(instruction.in[1]);
  warp.assign<uint32_t>(instruction.out[0], [&](int lane) { return votes & members[lane]; });
}

/// Gives each lane the fold of `combine(result, its own value, a member's value, that member)`.
template <class T, class Combine>
void fold_members(Warp& warp, const Instruction& instruction) {
  const Lane<T>* values = warp.lanes<T>(instruction.in[0]);
  std::array<uint32_t, warp_size> results{};
  for_each_lane(warp.active, [&](int lane) {
    auto result = static_cast<uint32_t>(instruction.immediate);
    for_each_lane(warp.active & warp.lanes<uint32_t>(instruction.in[1])[lane],
                  [&](int member) { result = Combine{}(result, values[lane], values[member], member); });
    results[static_cast<size_t>(lane)] = result;
  });
  warp.assign<uint32_t>(instruction.out[0], [&](int lane) { return results[static_cast<size_t>(lane)]; });
}

template <class T, class Combine>
std::pair<Handler, int64_t> fold_of(int64_t identity, Combine /*combine*/) {
  return {fold_members<T, Combine>, identity};
}

std::pair<Handler, int64_t> warp_reduction_of(std::string_view name, Type type) {
  using U = uint32_t;
  const auto match = [](U found, auto own, auto other, int member) {
    return own == other ? found | 1U << member : found;
  };
  if (name == "any") return type.bits == 64 ? fold_of<uint64_t>(0, match) : fold_of<U>(0, match);
  if (name == "add") return fold_of<U>(0, [](U a, U, U b, int) { return a + b; });
  if (name == "and") return fold_of<U>(-1, [](U a, U, U b, int) { return a & b; });
  if (name == "or") return fold_of<U>(0, [](U a, U, U b, int) { return a | b; });
  if (name == "xor") return fold_of<U>(0, [](U a, U, U b, int) { return a ^ b; });
  const auto least = []<class T>(U a, T, T b, int) { return static_cast<U>(std::min(static_cast<T>(a), b)); };
  const auto most = []<class T>(U a, T, T b, int) { return static_cast<U>(std::max(static_cast<T>(a), b)); };
  if (name == "min") return type == s32 ? fold_of<int32_t>(INT32_MAX, least) : fold_of<U>(-1, least);
  if (name == "max") return type == s32 ? fold_of<int32_t>(INT32_MIN, most) : fold_of<U>(0, most);
  return {nullptr, 0};
}

/// Waits for the lanes that the last operand names.
Slot gather_members(Builder& builder, Statement& statement) {
  if (!statement.take("sync")) bad_ptx("only the .sync form exists on these architectures");
  const Slot members = builder.source(statement[statement.operands.size() - 1], u32);
  builder.gather_lanes(members);
  return members;
}

void decode_shuffle(Builder& builder, Statement& statement) {
  const Slot members = gather_members(builder, statement);
  statement.take("b32");
  Handler handler = nullptr;
  if (statement.take("up")) handler = shuffle<Shuffle::up>;
  if (statement.take("down")) handler = shuffle<Shuffle::down>;
  if (statement.take("bfly")) handler = shuffle<Shuffle::butterfly>;
  if (statement.take("idx")) handler = shuffle<Shuffle::index>;
  const std::span<const Operand> targets = statement[0].elements();
  const Slot in_range = targets.size() > 1 ? builder.target(targets[1], pred) : builder.temporary();
  Instruction& instruction =
      builder.emit(handler, builder.target(targets[0], u32),
                   {builder.source(statement[1], u32), builder.source(statement[2], u32),
                    builder.source(statement[3], u32), members});
  instruction.out[1] = in_range;
}

/// What "all", "any" and "uni" make of the threads that voted yes, and of all that voted.
Handler verdict_of(std::string_view name) {
  if (name == "all" || name == "and")
    return only([]<class T>(T yes, T voters) { return truth(yes == voters); });
  if (name == "any" || name == "or") return only([]<class T>(T yes) { return truth(yes != 0); });
  if (name == "uni") return only([]<class T>(T yes, T voters) { return truth(yes == 0 || yes == voters); });
  return name.empty() ? nullptr : copy_of(u32);
}

void decode_vote(Builder& builder, Statement& statement) {
  const Slot members = gather_members(builder, statement);
  const Slot yes = builder.compute(ballot, {builder.source(statement[1], pred), members});
  const Slot voters = builder.compute(ballot, {builder.constant(truth(true)), members});
  builder.emit(verdict_of(statement.take_any({"all", "any", "uni", "ballot"})),
               builder.target(statement[0], statement.take_type()), {yes, voters});
}

void decode_warp_reduction(Builder& builder, Statement& statement) {
  const Slot members = gather_members(builder, statement);
  const Type type = statement.take_type();
  const auto [handler, identity] =
      warp_reduction_of(statement.take_any({"any", "add", "and", "or", "xor", "min", "max"}), type);
  builder
      .emit(type.is_float() ? nullptr : handler, builder.target(statement[0], u32),
            {builder.source(statement[1], type), members})
      .immediate = identity;
}

void cast_votes(Warp& warp, const Instruction& instruction) {
  warp.block->votes_cast += static_cast<uint32_t>(std::popcount(warp.lanes_where(instruction.in[0])));
}

template <uint32_t ThreadBlock::*count>
void read_count(Warp& warp, const Instruction& instruction) {
  warp.assign<uint32_t>(instruction.out[0], [value = warp.block->*count](int) { return value; });
}

void decode_barrier(Builder& builder, Statement& statement) {
  if (statement.take("warp")) {
    gather_members(builder, statement);
    builder.emit([](Warp& warp, const Instruction&) { warp.block->races.pass_warp_barrier(); }, 0);
    return;
  }
  statement.take("cta");
  statement.take("aligned");
  const bool reduces = statement.take_any({"sync", "red"}) == "red";
  if (statement.operands.size() != (reduces ? 3 : 1)) bad_ptx("a barrier for a part of the block");
  if (reduces) builder.emit(cast_votes, 0, {builder.source(statement[2], pred)});
  builder.barrier();
  if (!reduces) return;
  const Slot yes = builder.compute(read_count<&ThreadBlock::votes_counted>, {});
  const Slot voters = builder.compute(read_count<&ThreadBlock::threads>, {});
  builder.emit(verdict_of(statement.take_any({"and", "or", "popc"})),
               builder.target(statement[0], statement.take_type()), {yes, voters});
}

}  // namespace

bool decode_collective(Builder& builder, Statement& statement) {
  const std::string_view opcode = statement.opcode;
  if (opcode == "shfl") {
    decode_shuffle(builder, statement);
  } else if (opcode == "vote") {
    decode_vote(builder, statement);
  } else if (opcode == "redux" || opcode == "match") {
    decode_warp_reduction(builder, statement);
  } else if (opcode == "bar" || opcode == "barrier") {
    decode_barrier(builder, statement);
  } else if (opcode == "activemask") {
    builder.emit(active_mask, builder.target(statement[0], statement.take_type()));
  } else {
    return false;
  }
  return true;
}

}  // namespace sim
