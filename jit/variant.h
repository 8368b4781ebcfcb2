#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "jit/recipe.h"
#include "jit/target.h"

namespace kiln::jit {

/// Inputs and outputs of one kernel.
inline constexpr int max_operands = 24;
/// A tensor's 12 dimensions, and a spare so that a reduction always has both a reduced and a kept axis.
inline constexpr int max_axes = 13;
/// Ranks up to this get a CUDA kernel of their own.
inline constexpr int max_fixed_rank = 3;
/// More would not fit a block's shared memory.
inline constexpr int max_transposed_inputs = 4;

// The templates get these as constants.
inline constexpr int cuda_block_threads = 256;
inline constexpr int cuda_tile = 32;
inline constexpr int cpu_tile = 64;
/// Outputs that a CPU reduction over columns holds at once.
inline constexpr int cpu_columns = 2048;

enum class Form : std::uint8_t {
  general,     // any rank, layout and size
  scalar,      // one element
  contiguous,  // one run
  strided,     // runs along the first axis
  tiled,       // tiles over the first two axes
  rows,        // a reduction whose fastest axis is reduced
  columns,     // a reduction whose fastest axis is kept
};

/// How an operand moves along the fastest axis.
enum class Access : std::uint8_t {
  strided,
  dense,
  uniform,
  transposed,  // dense along the second axis, and staged through a tile
};

/// How a recipe's kernel is specialised for a layout. It does not depend on the device.
struct Variant {
  Form form = Form::general;
  /// Of a strided kernel; 0 when it is a launch argument.
  std::uint8_t rank = 0;
  /// Whether every index and offset fits 32 bits.
  bool narrow = false;
  /// Two bits for each operand: the inputs, then the outputs.
  std::uint64_t accesses = 0;

  Access access(int operand) const { return static_cast<Access>((accesses >> (2 * operand)) & 3); }
  void set_access(int operand, Access access) {
    accesses = (accesses & ~(std::uint64_t{3} << (2 * operand))) |
               (static_cast<std::uint64_t>(access) << (2 * operand));
  }

  /// Without the distinctions that the platform's templates do not make, so that they share a kernel.
  Variant on(Platform platform) const {
    return platform == Platform::cuda ? *this : Variant{.form = form, .accesses = accesses};
  }

  friend bool operator==(const Variant&, const Variant&) = default;
};

/// "general", "contiguous ddd", "strided dud rank2 narrow": one letter for each operand's access.
std::string to_string(const Variant& variant, int operands);
/// Nothing unless `to_string` gives this text and the recipe's templates have such a variant.
std::optional<Variant> parse_variant(std::string_view text, const Recipe& recipe);

/// The variants that serve the recipe's commonest layouts. The last is the general one.
std::vector<Variant> standard_variants(const Recipe& recipe);

/// Elements that a CUDA thread moves with one access of up to 16 bytes.
int pack_width(const Recipe& recipe, const Variant& variant);

inline int operand_count(const Recipe& recipe) {
  return static_cast<int>(recipe.inputs.size() + recipe.outputs.size());
}

}  // namespace kiln::jit
