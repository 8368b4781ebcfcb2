#pragma once

// Python's keyword-only arguments, for designated initialisers: `ones({2}, {.dtype = int64})`.
// These structs only ever grow at the end.

#include <cstdint>
#include <optional>
#include <string_view>

#include "kiln/device.h"
#include "kiln/dtype.h"
#include "kiln/generator.h"
#include "kiln/scalar.h"

namespace kiln {

/// The order of a tensor's elements in memory. The names are also in `kiln` itself.
enum class MemoryFormat : std::uint8_t { contiguous_format, channels_last, preserve_format };

inline constexpr MemoryFormat contiguous_format = MemoryFormat::contiguous_format;
inline constexpr MemoryFormat channels_last = MemoryFormat::channels_last;
inline constexpr MemoryFormat preserve_format = MemoryFormat::preserve_format;

/// How to make a tensor. What is left out comes from the values, from the tensor imitated, or from the
/// defaults.
struct TensorOptions {
  std::optional<DType> dtype{};
  std::optional<Device> device{};
  bool requires_grad = false;
  /// Page-locked host memory, which a GPU can copy without blocking.
  bool pin_memory = false;
  std::optional<MemoryFormat> memory_format{};
  /// For random numbers: their sequence, in place of the default one.
  std::optional<Generator> generator{};
};

struct GeneratorOptions {
  /// The random sequence, in place of the default one.
  std::optional<Generator> generator{};
};

struct ToOptions {
  std::optional<DType> dtype{};
  std::optional<Device> device{};
  /// Do not wait for a copy between a GPU and pinned memory.
  bool non_blocking = false;
  /// Copy even when nothing would change.
  bool copy = false;
  MemoryFormat memory_format = preserve_format;
};

struct FormatOptions {
  std::optional<MemoryFormat> memory_format{};
};

struct AlphaOptions {
  /// Multiplies the second operand.
  std::optional<Scalar> alpha{};
};

struct ValueOptions {
  /// Multiplies the product or the quotient.
  Scalar value = 1;
};

struct AddmmOptions {
  /// Multiplies the tensor that is added. With 0, that tensor is not read.
  Scalar beta = 1;
  /// Multiplies the product.
  Scalar alpha = 1;
};

struct DivOptions {
  /// "trunc", "floor", or nothing for true division.
  std::optional<std::string_view> rounding_mode{};
};

struct RoundOptions {
  std::int64_t decimals = 0;
};

struct DTypeOptions {
  /// The input is converted to this first, and the result has it.
  std::optional<DType> dtype{};
};

struct ScatterReduceOptions {
  /// Whether the element that is already in a chosen place takes part.
  bool include_self = true;
};

struct VarOptions {
  /// Subtracted from the count before dividing.
  double correction = 1;
  bool keepdim = false;
};

}  // namespace kiln
