// Matrix instructions, and the asynchronous copies that feed them.
#include <algorithm>
#include <cstring>

#include "poison.h"
#include "ptx/builder.h"
#include "ptx/warp.h"
#include "violation.h"

namespace sim {
namespace {

constexpr LaneMask whole_warp = ~LaneMask{0};

void require_whole_warp(Warp& warp, const Instruction& /*instruction*/) {
  if (warp.active != whole_warp) refuse(CUDA_ERROR_LAUNCH_FAILED, "a matrix instruction needs all 32 lanes");
}

void take_all(Statement& statement, std::initializer_list<std::string_view> modifiers) {
  for (const std::string_view modifier : modifiers) {
    if (!statement.take(modifier)) bad_ptx("only the form with .{} is known", modifier);
  }
}

void gather_whole_warp(Builder& builder, Statement& statement) {
  take_all(statement, {"sync", "aligned"});
  builder.gather_lanes(builder.constant(whole_warp));
  builder.emit(require_whole_warp, 0);
}

std::array<Slot, 4> slots_of(Builder& builder, const Operand& list, size_t count, Type type, bool is_target) {
  if (list.elements().size() != count) bad_ptx("expected {} values", count);
  std::array<Slot, 4> slots{};
  for (size_t i = 0; i < count; ++i)
    slots[i] =
        is_target ? builder.target(list.elements()[i], type) : builder.source(list.elements()[i], type);
  return slots;
}

std::array<Slot, 4> four_temporaries(Builder& builder) {
  return {builder.temporary(), builder.temporary(), builder.temporary(), builder.temporary()};
}

template <bool is_bf16>
float widened(uint32_t half) {
  return std::bit_cast<float>(is_bf16 ? half << 16 : widen_half(half & 0xFFFF));
}

/// In a register, lane l has the elements of an 8 x 8 square at row l / 4, and columns 2 (l % 4) and the
/// next. The left factor's squares go down and then across. The right factor's go down, and are transposed.
template <bool is_left, bool is_bf16>
void take_factor(Warp& warp, const Instruction& instruction) {
  for (size_t square = 0; square < (is_left ? 4 : 2); ++square) {
    const uint32_t* words = warp.lanes<uint32_t>(instruction.in[square]);
    for (size_t i = 0; i < 64; ++i) {
      const float value = widened<is_bf16>(words[i / 2] >> i % 2 * 16);
      if (is_left) warp.block->left_factor[square % 2 * 8 + i / 8][square / 2 * 8 + i % 8] = value;
      if (!is_left) warp.block->right_factor[square * 8 + i % 8][i / 8] = value;
    }
  }
}

void multiply_factors(Warp& warp, const Instruction& instruction) {
  std::array<std::array<float, 8>, 16> products{};
  for (size_t row = 0; row < 16; ++row) {
    for (size_t depth = 0; depth < 16; ++depth) {
      for (size_t column = 0; column < 8; ++column)
        products[row][column] +=
            warp.block->left_factor[row][depth] * warp.block->right_factor[depth][column];
    }
  }
  // A result may replace another one's addend.
  std::array<std::array<float, warp_size>, 4> sums;
  for (size_t i = 0; i < 4; ++i) {
    for (size_t lane = 0; lane < warp_size; ++lane)
      sums[i][lane] =
          warp.lanes<float>(instruction.in[i])[lane] + products[i / 2 * 8 + lane / 4][lane % 4 * 2 + i % 2];
  }
  for (size_t i = 0; i < 4; ++i)
    std::memcpy(warp.lanes<float>(instruction.out[i]), sums[i].data(), sizeof sums[i]);
}

void decode_mma(Builder& builder, Statement& statement) {
  gather_whole_warp(builder, statement);
  const bool is_bf16 = statement.spelling == "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32";
  if (!is_bf16 && statement.spelling != "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32")
    bad_ptx("no such form");
  statement.modifiers.clear();
  const std::array left = slots_of(builder, statement[1], 4, u32, false);
  const std::array right = slots_of(builder, statement[2], 2, u32, false);
  const std::array addends = slots_of(builder, statement[3], 4, f32, false);
  const std::array sums = slots_of(builder, statement[0], 4, f32, true);
  builder.emit(is_bf16 ? take_factor<true, true> : take_factor<true, false>, 0).in = left;
  builder.emit(is_bf16 ? take_factor<false, true> : take_factor<false, false>, 0).in = right;
  Instruction& product = builder.emit(multiply_factors, 0);
  product.in = addends;
  product.out = sums;
}

/// Lane l has loaded row l % 8 of square l / 8.
template <bool transposes>
void deal_squares(Warp& warp, const Instruction& instruction) {
  for (size_t square = 0; square < 4; ++square) {
    const auto at = [&](size_t row, size_t column) {
      if (transposes) std::swap(row, column);
      return warp.lanes<uint32_t>(instruction.in[column / 2])[square * 8 + row] >> column % 2 * 16 & 0xFFFF;
    };
    for (size_t lane = 0; lane < warp_size; ++lane)
      warp.lanes<uint32_t>(instruction.out[square])[lane] =
          at(lane / 4, lane % 4 * 2) | at(lane / 4, lane % 4 * 2 + 1) << 16;
  }
}

void decode_ldmatrix(Builder& builder, Statement& statement) {
  gather_whole_warp(builder, statement);
  take_all(statement, {"m8n8", "x4", "b16"});
  Instruction rows = addressed(builder, statement, statement[1]);
  if (rows.space != Space::shared) bad_ptx("expected shared memory");
  rows.out = four_temporaries(builder);
  emit_access(builder, transfer_of_four_words(false), rows);
  const std::array squares = slots_of(builder, statement[0], 4, u32, true);
  Instruction& deal = builder.emit(statement.take("trans") ? deal_squares<true> : deal_squares<false>, 0);
  deal.in = rows.out;
  deal.out = squares;
}

/// Loads in the lanes whose size, the input, is 16, and gives zeros in those where it is 0.
void read_copy_source(Warp& warp, const Instruction& instruction) {
  const LaneMask active = warp.active;
  for_each_lane(active, [&](int lane) {
    const uint32_t size = warp.lanes<uint32_t>(instruction.in[0])[lane];
    if (size != 0 && size != 16)
      refuse(CUDA_ERROR_LAUNCH_FAILED, "a copy of {} of 16 bytes is not simulated", size);
    if (size == 0) warp.active &= ~(LaneMask{1} << lane);
  });
  for (const Slot slot : instruction.out) std::fill_n(warp.lanes<uint32_t>(slot), warp_size, 0);
  if (warp.active != 0) instruction.inner(warp, instruction);
  warp.active = active;
}

/// The bytes may arrive at any time up to the wait. So the copy counts as a write both here and there, and in
/// between its target is unwritten.
void start_copy(Warp& warp, const Instruction& instruction) {
  PendingCopy& copy = warp.pending_copies.emplace_back();
  copy.lanes = warp.active;
  for (size_t i = 0; i < 4; ++i) {
    std::copy_n(warp.lanes<uint32_t>(instruction.in[i]), warp_size, copy.words[i].begin());
    std::fill_n(warp.lanes<uint32_t>(instruction.in[i]), warp_size, static_cast<uint32_t>(poison_bits));
  }
  instruction.inner(warp, instruction);
  for_each_lane(warp.active, [&](int lane) {
    const uint64_t target =
        warp.lanes<uint64_t>(instruction.address)[lane] + static_cast<uint64_t>(instruction.immediate);
    copy.targets[static_cast<size_t>(lane)] = target;
    std::memset(warp.block->shared.written + target, 0, 16);
  });
}

void finish_copies(Warp& warp, const Instruction& instruction) {
  const LaneMask waiting = warp.active;
  for (PendingCopy& copy : warp.pending_copies) {
    warp.active = copy.lanes & waiting;
    copy.lanes &= ~waiting;
    if (warp.active == 0) continue;
    std::copy(copy.targets.begin(), copy.targets.end(), warp.lanes<uint64_t>(instruction.address));
    for (size_t i = 0; i < 4; ++i)
      std::copy(copy.words[i].begin(), copy.words[i].end(), warp.lanes<uint32_t>(instruction.in[i]));
    instruction.inner(warp, instruction);
  }
  std::erase_if(warp.pending_copies, [](const PendingCopy& copy) { return copy.lanes == 0; });
  warp.active = waiting;
}

void decode_copy(Builder& builder, Statement& statement) {
  take_all(statement, {"async"});
  const std::array words = four_temporaries(builder);
  if (statement.take("wait_all")) {
    return emit_access(builder, finish_copies,
                       {.in = words,
                        .address = builder.temporary(),
                        .space = Space::shared,
                        .inner = transfer_of_four_words(true)});
  }
  Instruction target = addressed(builder, statement, statement[0]);
  Instruction source = addressed(builder, statement, statement[1]);
  if (target.space != Space::shared || source.space != Space::global || statement[2].text != "16")
    bad_ptx("only copies of 16 bytes from global to shared memory are known");
  source.in[0] = builder.source(statement[statement.operands.size() - 1], u32);
  source.out = target.in = words;
  source.inner = transfer_of_four_words(false);
  target.inner = transfer_of_four_words(true);
  emit_access(builder, read_copy_source, source);
  emit_access(builder, start_copy, target);
}

}  // namespace

bool decode_tensor_cores(Builder& builder, Statement& statement) {
  if (statement.opcode == "mma") {
    decode_mma(builder, statement);
  } else if (statement.opcode == "ldmatrix") {
    decode_ldmatrix(builder, statement);
  } else if (statement.opcode == "cp") {
    decode_copy(builder, statement);
  } else {
    return false;
  }
  return true;
}

}  // namespace sim
