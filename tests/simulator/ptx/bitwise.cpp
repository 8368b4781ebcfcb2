// Logic, shifts and bit fields.
#include <algorithm>

#include "ptx/builder.h"
#include "ptx/warp.h"

namespace sim {
namespace {

template <class T>
constexpr uint32_t width = 8 * sizeof(T);

using WideIntegers = Types<uint32_t, uint64_t, int32_t, int64_t>;

constexpr auto shift_left = []<class T>(T a, uint32_t count) {
  return static_cast<T>(count < width<T> ? a << count : 0);
};

constexpr auto shift_right = []<class T>(T a, uint32_t count) {
  if (std::is_signed_v<T>) count = std::min(count, width<T> - 1);
  return static_cast<T>(count < width<T> ? a >> count : 0);
};

constexpr uint64_t low_bits(uint32_t count) { return count < 64 ? (uint64_t{1} << count) - 1 : ~uint64_t{0}; }

constexpr auto extract_field = []<class T>(T a, uint32_t position, uint32_t length) {
  length &= 0xFF;
  const auto field = static_cast<uint64_t>(shift_right(a, position & 0xFF));
  const bool negative = std::is_signed_v<T> && length > 0 && (field >> std::min(length - 1, 63U) & 1) != 0;
  return static_cast<T>(negative ? field | ~low_bits(length) : field & low_bits(length));
};

constexpr auto insert_field = []<class T>(T field, T into, uint32_t position, uint32_t length) -> T {
  const T mask = shift_left(static_cast<T>(low_bits(length & 0xFF)), position & 0xFF);
  return (into & ~mask) | (shift_left(field, position & 0xFF) & mask);
};

constexpr auto permute_bytes = []<class T>(T low, T high, T selectors) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  T result = 0;
  for (uint32_t i = 0; i < 4; ++i) {
    const T selector = selectors >> 4 * i;
    const T byte = bytes >> 8 * (selector & 7) & 0xFF;
    result |= ((selector & 8) != 0 ? (byte >> 7) * 0xFF : byte) << 8 * i;
  }
  return result;
};

constexpr auto look_up_logic = []<class T>(T a, T b, T c, T table) {
  T result = 0;
  for (uint32_t row = 0; row < 8; ++row) {
    const T match = ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) & ((row & 1) != 0 ? c : ~c);
    result |= match & truth((table >> row & 1) != 0);
  }
  return result;
};

constexpr auto reverse_bits = []<class T>(T a) {
  T result = 0;
  for (uint32_t bit = 0; bit < width<T>; ++bit) result = result << 1 | (a >> bit & 1);
  return result;
};

constexpr auto find_top_bit = []<class T>(T a, uint32_t as_shift) -> uint32_t {
  const auto bits = static_cast<std::make_unsigned_t<T>>(std::cmp_less(a, 0) ? ~a : a);
  if (bits == 0) return truth(true);
  const auto zeros = static_cast<uint32_t>(std::countl_zero(bits));
  return as_shift != 0 ? zeros : width<T> - 1 - zeros;
};

void decode_funnel_shift(Builder& builder, Statement& statement) {
  const bool left = statement.take_any({"l", "r"}) == "l";
  const bool clamp = statement.take_any({"clamp", "wrap"}) == "clamp";
  const Slot count = builder.compute(
      clamp ? only([]<class T>(T a) { return std::min(a, 32U); }) : only([]<class T>(T a) { return a & 31; }),
      {builder.source(statement[3], u32)});
  const Handler shift =
      left ? only([]<class T>(T low, T high, T n) -> T {
        return (uint64_t{high} << 32 | low) << (n & 63) >> 32;
      })
           : only([]<class T>(T low, T high, T n) -> T { return (uint64_t{high} << 32 | low) >> (n & 63); });
  builder.emit(shift, builder.target(statement[0], u32),
               {builder.source(statement[1], u32), builder.source(statement[2], u32), count});
}

bool decode_bit_count(Builder& builder, Statement& statement, Type type) {
  const std::string_view opcode = statement.opcode;
  if (opcode == "popc") {
    builder.emit_plain(Words::each(type, []<class T>(T a) { return std::popcount(a); }), statement, u32,
                       {type});
  } else if (opcode == "clz") {
    builder.emit_plain(Words::each(type, []<class T>(T a) { return std::countl_zero(a); }), statement, u32,
                       {type});
  } else if (opcode == "bfind") {
    builder.emit(WideIntegers::each(type, find_top_bit), builder.target(statement[0], u32),
                 {builder.source(statement[1], type), builder.constant(truth(statement.take("shiftamt")))});
  } else {
    return false;
  }
  return true;
}

}  // namespace

Handler logic_of(std::string_view name, Type type) {
  const Type word = type.bits == 64 ? u64 : u32;
  if (name == "and") return Words::each(word, []<class T>(T a, T b) { return a & b; });
  if (name == "or") return Words::each(word, []<class T>(T a, T b) { return a | b; });
  if (name == "xor") return Words::each(word, []<class T>(T a, T b) { return a ^ b; });
  return nullptr;
}

bool decode_bitwise(Builder& builder, Statement& statement) {
  const std::string_view opcode = statement.opcode;
  const Type type = statement.peek_type().value_or(u32);
  if (const Handler logic = logic_of(opcode, type)) {
    builder.emit_plain(logic, statement, type, {type, type});
  } else if (opcode == "not") {
    builder.emit_plain(Bits::each(type.as_bits(), []<class T>(T a) -> T { return ~a; }), statement, type,
                       {type});
  } else if (opcode == "cnot") {
    builder.emit_plain(Bits::each(type, []<class T>(T a) -> T { return a == 0; }), statement, type, {type});
  } else if (opcode == "shl") {
    builder.emit_plain(Bits::each(type, shift_left), statement, type, {type, u32});
  } else if (opcode == "shr") {
    builder.emit_plain(Integers::each(type, shift_right), statement, type, {type, u32});
  } else if (opcode == "shf") {
    decode_funnel_shift(builder, statement);
  } else if (opcode == "bfe") {
    builder.emit_plain(WideIntegers::each(type, extract_field), statement, type, {type, u32, u32});
  } else if (opcode == "bfi") {
    builder.emit_plain(Words::each(type, insert_field), statement, type, {type, type, u32, u32});
  } else if (opcode == "prmt") {
    builder.emit_plain(only(permute_bytes), statement, u32, {u32, u32, u32});
  } else if (opcode == "lop3") {
    builder.emit_plain(only(look_up_logic), statement, u32, {u32, u32, u32, u32});
  } else if (opcode == "brev") {
    builder.emit_plain(Words::each(type, reverse_bits), statement, type, {type});
  } else if (!decode_bit_count(builder, statement, type)) {
    return false;
  }
  statement.take_type();
  return true;
}

}  // namespace sim
