// Moves, packing, and conversions between types and between address spaces.
#include <algorithm>
#include <cmath>

#include "ptx/builder.h"
#include "ptx/warp.h"
#include "violation.h"

namespace sim {
namespace {

using Convertible =
    Types<uint8_t, uint16_t, uint32_t, uint64_t, int8_t, int16_t, int32_t, int64_t, float, double>;

template <class To>
constexpr auto cast_to = []<class T>(T a) { return static_cast<To>(a); };

template <class To>
constexpr auto saturate_to = []<class T>(T a) -> To {
  using Limits = std::numeric_limits<To>;
  if constexpr (std::is_floating_point_v<T>) {
    // A NaN gives 0, except that a 64-bit source or result gives the value with only its top bit set.
    if (std::isnan(a))
      return sizeof(T) == 8 || sizeof(To) == 8 ? static_cast<To>(uint64_t{1} << (8 * sizeof(To) - 1)) : 0;
    if (a >= static_cast<T>(Limits::max())) return Limits::max();
    return a <= static_cast<T>(Limits::min()) ? Limits::min() : static_cast<To>(a);
  } else {
    return static_cast<To>(std::clamp<__int128_t>(a, Limits::min(), Limits::max()));
  }
};

enum Rounding : uint32_t { nearest, toward_zero, down, up };

/// Rounds to a 16-bit format with `mantissa` stored bits: 10 for float16 and 7 for bfloat16.
constexpr auto narrow_to_half = []<class T>(T value, uint32_t mantissa, uint32_t rounding) -> uint32_t {
  if (std::isnan(value)) return 0x7FFF;
  const auto bits = std::bit_cast<uint64_t>(value);
  const auto sign = static_cast<uint32_t>(bits >> 63 << 15);
  const uint32_t infinity = 0x7FFF >> mantissa << mantissa;
  if (std::isinf(value)) return sign | infinity;
  const int least_exponent = 2 - (1 << (14 - mantissa));
  const int exponent = std::max(static_cast<int>(bits >> 52 & 0x7FF) - 1023, least_exponent);
  const auto scale =
      std::bit_cast<T>(static_cast<uint64_t>(1023 + static_cast<int>(mantissa) - exponent) << 52);
  const T units = std::abs(value) * scale;
  const bool away = rounding == (sign != 0 ? down : up);
  const T rounded = rounding == nearest ? std::rint(units) : (away ? std::ceil(units) : std::floor(units));
  const uint32_t magnitude =
      (static_cast<uint32_t>(exponent - least_exponent) << mantissa) + static_cast<uint32_t>(rounded);
  return sign | std::min(magnitude, rounding == nearest || away ? infinity : infinity - 1);
};

Handler integral_rounding_of(std::string_view mode, Type type) {
  if (mode == "rni") return Floats::each(type, []<class T>(T a) { return std::rint(a); });
  if (mode == "rzi") return Floats::each(type, []<class T>(T a) { return std::trunc(a); });
  if (mode == "rmi") return Floats::each(type, []<class T>(T a) { return std::floor(a); });
  return Floats::each(type, []<class T>(T a) { return std::ceil(a); });
}

Handler float_conversion(Type to, Type from) {
  return Floats::choose(to, [&]<class To>() { return Convertible::each(from, cast_to<To>); });
}

Slot emit_half(Builder& builder, Slot value, Type from, Type to, std::string_view mode, Slot out) {
  const Rounding rounding =
      mode == "rz" ? toward_zero : (mode == "rm" ? down : (mode == "rp" ? up : nearest));
  const Slot exact = builder.compute(float_conversion(f64, from), {value});
  builder.emit(only<double>(narrow_to_half), out,
               {exact, builder.constant(to == f16 ? 10 : 7), builder.constant(rounding)});
  return out;
}

/// Joins two values of `bits` bits each.
Handler pack_of(int bits) {
  if (bits == 32) return only([]<class T>(T low, T high) { return uint64_t{high} << 32 | low; });
  if (bits == 16) return only([]<class T>(T low, T high) { return high << 16 | (low & 0xFFFF); });
  return bits == 8 ? only([]<class T>(T low, T high) { return (high & 0xFF) << 8 | (low & 0xFF); }) : nullptr;
}

void decode_half_pair(Builder& builder, Statement& statement, Type half) {
  const Type from = statement.take_type();
  const std::string_view mode = statement.take_any({"rn", "rz"});
  const Slot high =
      emit_half(builder, builder.source(statement[1], from), from, half, mode, builder.temporary());
  const Slot low =
      emit_half(builder, builder.source(statement[2], from), from, half, mode, builder.temporary());
  builder.emit(pack_of(16), builder.target(statement[0], u32), {low, high});
}

void decode_cvt(Builder& builder, Statement& statement) {
  if (statement.take("f16x2")) return decode_half_pair(builder, statement, f16);
  if (statement.take("bf16x2")) return decode_half_pair(builder, statement, bf16);
  const Type to = statement.take_type();
  Type from = statement.take_type();
  Slot value = builder.source(statement[1], from);
  const bool flush = statement.take("ftz");
  if (flush && from == f32) value = flushed(builder, value);
  if (from == f16 || from == bf16) {
    value =
        builder.compute(from == f16 ? only(widen_half) : only([]<class T>(T a) { return a << 16; }), {value});
    from = f32;
  }
  if (const std::string_view mode = statement.take_any({"rni", "rzi", "rmi", "rpi"}); !mode.empty()) {
    value = builder.compute(integral_rounding_of(mode, from), {value});
  }

  if (to == f16 || to == bf16) {
    emit_half(builder, value, from, to, statement.take_any({"rn", "rz", "rm", "rp"}),
              builder.target(statement[0], to));
  } else if (to.is_float()) {
    emit_rounded(builder, statement, float_conversion(to, from), to, flush, {value});
  } else if (statement.take("sat") || from.is_float()) {
    if (!from.is_float()) {
      const Type wide{from.kind, 64};
      value = builder.compute(integer_conversion(wide, from), {value});
      from = wide;
    }
    using Wide = Types<uint64_t, int64_t, float, double>;
    const Handler handler =
        AllIntegers::choose(to, [&]<class To>() { return Wide::each(from, saturate_to<To>); });
    builder.emit(handler, builder.target(statement[0], to), {value});
  } else {
    builder.emit(integer_conversion(to, from), builder.target(statement[0], to), {value});
  }
}

Slot pack(Builder& builder, std::span<const Operand> parts, int bits, Slot out) {
  const size_t half = parts.size() / 2;
  const auto side = [&](std::span<const Operand> operands) {
    if (operands.size() == 1) return builder.source(operands[0], {Type::unsigned_int, bits / 2});
    return pack(builder, operands, bits / 2, builder.temporary());
  };
  builder.emit(pack_of(bits / 2), out, {side(parts.first(half)), side(parts.subspan(half))});
  return out;
}

void decode_mov(Builder& builder, Statement& statement) {
  const Type type = statement.take_type();
  if (statement[1].items.size() >= 2) {
    pack(builder, statement[1].items, type.bits, builder.target(statement[0], type));
  } else if (statement[0].items.size() >= 2) {
    const Type part{Type::unsigned_int, type.bits / static_cast<int>(statement[0].items.size())};
    const Slot whole = builder.compute(copy_of(type), {builder.source(statement[1], type)});
    const Handler extract = Bits::each(
        type.as_bits(), []<class T>(T a, uint32_t shift) { return static_cast<uint32_t>(a >> shift); });
    uint64_t shift = 0;
    for (const Operand& operand : statement[0].items) {
      builder.emit(extract, builder.target(operand, part), {whole, builder.constant(shift)});
      shift += static_cast<uint64_t>(part.bits);
    }
  } else {
    builder.emit_plain(copy_of(type), statement, type, {type});
  }
}

void decode_cvta(Builder& builder, Statement& statement) {
  if (statement.take_type() != u64) bad_ptx("addresses have 64 bits");
  const uint64_t window = window_of(statement.take_space());
  const Slot distance = builder.constant(statement.take("to") ? -window : window, u64);
  builder.emit(only<uint64_t>([]<class T>(T a, T b) { return a + b; }), builder.target(statement[0], u64),
               {builder.source(statement[1], u64), distance});
}

}  // namespace

Handler copy_of(Type type) {
  return Words::each(type.bits == 64 ? u64 : u32, []<class T>(T a) { return a; });
}

Handler integer_conversion(Type to, Type from) {
  return AllIntegers::choose(to, [&]<class To>() { return AllIntegers::each(from, cast_to<To>); });
}

bool decode_conversion(Builder& builder, Statement& statement) {
  if (statement.opcode == "mov") {
    decode_mov(builder, statement);
  } else if (statement.opcode == "cvt") {
    decode_cvt(builder, statement);
  } else if (statement.opcode == "cvta") {
    decode_cvta(builder, statement);
  } else {
    return false;
  }
  return true;
}

}  // namespace sim
