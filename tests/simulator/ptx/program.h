#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "ptx/source.h"

namespace sim {

struct Instruction;
struct Warp;

/// Carries out an instruction for all active lanes of a warp.
using Handler = void (*)(Warp&, const Instruction&);

/// The byte offset in a warp's frame of a value's 32 lanes. Lanes have 64 bits for 64-bit types and 32 for
/// the rest; a predicate's are 0 or all ones. Constants have slots too, so no handler asks what kind an
/// operand is.
using Slot = uint32_t;

inline constexpr int warp_size = 32;
inline constexpr Slot wide_slot_bytes = 8 * warp_size;
inline constexpr Slot narrow_slot_bytes = 4 * warp_size;

struct Instruction {
  Handler run = nullptr;
  std::array<Slot, 4> out{};
  std::array<Slot, 4> in{};
  Slot address = 0;
  Space space = Space::generic;
  int64_t immediate = 0;    ///< an address's offset, or a handler's mode
  Handler inner = nullptr;  ///< what a wrapping handler runs
  int line = 0;
};

/// Instructions that lanes run through together.
struct BasicBlock {
  enum class End : uint8_t {
    jump,     ///< to successors[0]
    branch,   ///< to successors[1] where the selector is true, else to successors[0]
    table,    ///< to successors[selector]
    barrier,  ///< to successors[0] once the whole thread block is here
    exit,
  };

  std::vector<Instruction> instructions;
  End end = End::exit;
  Slot selector = 0;
  std::vector<int> successors;
  std::optional<Slot> members;  ///< the lanes that must have arrived before the block starts
  int line = 0;                 ///< of the last statement
};

enum class Special : uint8_t { tid, ntid, ctaid, nctaid, laneid, warpid, lanemask_lt, dynamic_smem_size };

/// A kernel, decoded and with its calls inlined.
struct Program {
  struct Constant {
    Slot slot;
    uint64_t bits;
    bool wide;
  };
  struct SpecialRegister {
    Slot slot;
    Special which;
    size_t axis;
  };
  struct Parameter {
    size_t offset;
    size_t size;
  };

  std::string name;
  std::vector<BasicBlock> blocks;  ///< in reverse postorder, so a join comes after both of its arms
  std::vector<Constant> constants;
  std::vector<SpecialRegister> specials;
  std::vector<Parameter> parameters;
  size_t frame_bytes = 0;
  size_t parameter_bytes = 0;
  size_t shared_bytes = 0;  ///< static; dynamic shared memory starts here
  size_t local_bytes = 0;
  bool has_barrier = false;
};

/// Decodes a kernel, or refuses it with the instruction that is not understood.
Program translate(const Source& source, const Function& kernel);

/// Where the spaces that are private to a launch appear among generic addresses.
constexpr uint64_t window_of(Space space) {
  const bool is_private = space == Space::shared || space == Space::local || space == Space::parameter;
  return is_private ? 0x00E0'0000'0000'0000 + (uint64_t{static_cast<uint8_t>(space)} << 32) : 0;
}

}  // namespace sim
