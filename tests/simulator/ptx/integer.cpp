// Integer arithmetic. Signed overflow wraps, as the build's -fwrapv makes it do here.
#include <algorithm>

#include "poison.h"
#include "ptx/builder.h"
#include "ptx/warp.h"

namespace sim {
namespace {

template <class T>
using Wider = std::conditional_t<
    sizeof(T) == 8, std::conditional_t<std::is_signed_v<T>, __int128_t, __uint128_t>,
    std::conditional_t<sizeof(T) == 4, std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>, Lane<T>>>;

Handler sum_of(Type type) {
  return Bits::each(type.as_bits(), []<class T>(T a, T b) -> T { return a + b; });
}

Handler difference_of(Type type) {
  return Bits::each(type.as_bits(), []<class T>(T a, T b) -> T { return a - b; });
}

Handler product_of(std::string_view half, Type type) {
  if (half == "lo") return Bits::each(type.as_bits(), []<class T>(T a, T b) -> T { return a * b; });
  if (half == "hi") {
    return Integers::each(type,
                          []<class T>(T a, T b) { return static_cast<T>(Wider<T>{a} * b >> 8 * sizeof(T)); });
  }
  if (half != "wide") return nullptr;
  using Narrow = Types<uint16_t, uint32_t, int16_t, int32_t>;
  return Narrow::each(type, []<class T>(T a, T b) -> Wider<T> { return Wider<T>{a} * b; });
}

/// Division by zero does not trap on the hardware, and its result is unspecified.
template <class T>
T divide(T a, T b, bool remainder) {
  if (b == 0) return static_cast<T>(poison_bits);
  if (std::is_signed_v<T> && b == static_cast<T>(-1)) return static_cast<T>(remainder ? 0 : -a);
  return static_cast<T>(remainder ? a % b : a / b);
}

Handler binary_of(std::string_view opcode, Type type) {
  if (opcode == "min") return Integers::each(type, []<class T>(T a, T b) { return a < b ? a : b; });
  if (opcode == "max") return Integers::each(type, []<class T>(T a, T b) { return a > b ? a : b; });
  if (opcode == "div") return Integers::each(type, []<class T>(T a, T b) { return divide(a, b, false); });
  return Integers::each(type, []<class T>(T a, T b) { return divide(a, b, true); });
}

Handler unary_of(std::string_view opcode, Type type) {
  if (opcode == "neg") return Bits::each(type.as_bits(), []<class T>(T a) -> T { return -a; });
  return SignedIntegers::each(type, []<class T>(T a) { return static_cast<T>(a < 0 ? -a : a); });
}

/// Emits a + b or a - b, reading the carry flag for addc, subc and madc, and setting it under ".cc".
void emit_sum(Builder& builder, Statement& statement, Type type, Slot a, Slot b) {
  const bool subtract = statement.opcode.starts_with("sub");
  const bool carry_in = statement.opcode.ends_with('c');
  const bool carry_out = statement.take("cc");
  const Slot out = builder.target(statement[0], type);
  if (type == s32 && statement.take("sat")) {
    builder.emit(only<int32_t>([]<class T>(T x, T y, T sign) {
                   return static_cast<T>(std::clamp<int64_t>(x + int64_t{sign} * y, INT32_MIN, INT32_MAX));
                 }),
                 out, {a, b, builder.constant(subtract ? truth(true) : 1)});
    return;
  }
  if (!carry_in && !carry_out) {
    builder.emit(subtract ? difference_of(type) : sum_of(type), out, {a, b});
    return;
  }
  const Type word = type.as_bits();
  const Slot carry = carry_in ? builder.compute(copy_of(u32), {builder.carry()}) : builder.constant(0);
  const Slot minus = builder.constant(truth(subtract));
  if (carry_out) {
    builder.emit(Words::each(word,
                             []<class T>(T x, T y, uint32_t c, uint32_t borrow) -> uint32_t {
                               const Wider<T> exact = borrow != 0 ? Wider<T>{x} - y - c : Wider<T>{x} + y + c;
                               return exact >> 8 * sizeof(T) != 0 ? 1 : 0;
                             }),
                 builder.carry(), {a, b, carry, minus});
  }
  builder.emit(Words::each(word,
                           []<class T>(T x, T y, uint32_t c, uint32_t borrow) -> T {
                             return borrow != 0 ? x - y - c : x + y + c;
                           }),
               out, {a, b, carry, minus});
}

void decode_product(Builder& builder, Statement& statement) {
  const Type type = statement.take_type();
  const std::string_view half = statement.take_any({"lo", "hi", "wide"});
  const Type result = half == "wide" ? type.doubled() : type;
  if (statement.opcode == "mul")
    return builder.emit_plain(product_of(half, type), statement, result, {type, type});
  const Slot product = builder.compute(
      product_of(half, type), {builder.source(statement[1], type), builder.source(statement[2], type)});
  emit_sum(builder, statement, result, product, builder.source(statement[3], result));
}

/// The products of four pairs of bytes, added to a word. Each factor's type says whether its bytes have a
/// sign.
void decode_dot_product(Builder& builder, Statement& statement) {
  const bool is_a_signed = statement.take_type() == s32;
  const bool is_b_signed = statement.take_type() == s32;
  const Handler dot = only<uint32_t>([]<class T>(T a, T b, T sum, T signs) {
    const auto byte = [](T word, T is_signed) -> T {
      return is_signed != 0 ? static_cast<int8_t>(word) : static_cast<uint8_t>(word);
    };
    for (int shift = 0; shift < 32; shift += 8)
      sum += byte(a >> shift, signs & 1) * byte(b >> shift, signs & 2);
    return sum;
  });
  builder.emit(
      dot, builder.target(statement[0], u32),
      {builder.source(statement[1], u32), builder.source(statement[2], u32),
       builder.source(statement[3], u32), builder.constant((is_a_signed ? 1 : 0) | (is_b_signed ? 2 : 0))});
}

}  // namespace

bool decode_integer(Builder& builder, Statement& statement) {
  const std::string_view opcode = statement.opcode;
  if (opcode == "mul" || opcode == "mad" || opcode == "madc") {
    decode_product(builder, statement);
  } else if (opcode == "add" || opcode == "addc" || opcode == "sub" || opcode == "subc") {
    const Type type = statement.take_type();
    const Slot a = builder.source(statement[1], type);
    emit_sum(builder, statement, type, a, builder.source(statement[2], type));
  } else if (opcode == "min" || opcode == "max" || opcode == "div" || opcode == "rem") {
    const Type type = statement.take_type();
    builder.emit_plain(binary_of(opcode, type), statement, type, {type, type});
  } else if (opcode == "neg" || opcode == "abs") {
    const Type type = statement.take_type();
    builder.emit_plain(unary_of(opcode, type), statement, type, {type});
  } else if (opcode == "dp4a") {
    decode_dot_product(builder, statement);
  } else if (opcode == "sad") {
    const Type type = statement.take_type();
    builder.emit_plain(
        Integers::each(type,
                       []<class T>(T a, T b, T c) { return static_cast<T>(c + (a < b ? b - a : a - b)); }),
        statement, type, {type, type, type});
  } else {
    return false;
  }
  return true;
}

}  // namespace sim
