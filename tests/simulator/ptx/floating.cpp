// Floating-point arithmetic. The approximate instructions give the host's more exact results.
#include <cfenv>
#include <cmath>

#include "ptx/builder.h"
#include "ptx/warp.h"

namespace sim {
namespace {

void with_rounding(Warp& warp, const Instruction& instruction) {
  std::fesetround(static_cast<int>(instruction.immediate));
  instruction.inner(warp, instruction);
  std::fesetround(FE_TONEAREST);
}

constexpr auto flush_to_zero = []<class T>(T bits) -> T {
  return (bits & 0x7F800000) == 0 ? bits & 0x80000000 : bits;
};

/// A NaN loses unless `propagate` is set, and -0 is less than +0.
template <bool greatest, bool propagate>
constexpr auto extreme = []<class T>(T a, T b) -> T {
  const T first_wins = (a == b ? std::copysign(T{1}, a) > 0 : a > b) == greatest ? a : b;
  if (propagate) return std::isunordered(a, b) ? a + b : first_wins;
  return std::isnan(a) ? b : (std::isnan(b) ? a : first_wins);
};

/// The coarse double-precision estimates read and write only the upper word, and flush subnormal numbers.
double upper_word(double value) {
  if (std::isnan(value)) return value;
  const uint64_t keep = std::isnormal(value) || std::isinf(value) ? 0xFFFFFFFF00000000 : 0x8000000000000000;
  return std::bit_cast<double>(std::bit_cast<uint64_t>(value) & keep);
}

Handler coarse_estimate_of(std::string_view opcode) {
  if (opcode == "rcp") return only<double>([]<class T>(T a) { return upper_word(1 / upper_word(a)); });
  if (opcode == "rsqrt")
    return only<double>([]<class T>(T a) { return upper_word(1 / std::sqrt(upper_word(a))); });
  return nullptr;
}

Handler float_unary_of(std::string_view opcode, Type type) {
  using Single = Types<float>;
  if (opcode == "abs") return Floats::each(type, []<class T>(T a) { return std::abs(a); });
  if (opcode == "neg") return Floats::each(type, []<class T>(T a) { return -a; });
  if (opcode == "rcp") return Floats::each(type, []<class T>(T a) { return 1 / a; });
  if (opcode == "sqrt") return Floats::each(type, []<class T>(T a) { return std::sqrt(a); });
  if (opcode == "rsqrt") return Floats::each(type, []<class T>(T a) { return 1 / std::sqrt(a); });
  if (opcode == "ex2") return Single::each(type, []<class T>(T a) { return std::exp2(a); });
  if (opcode == "lg2") return Single::each(type, []<class T>(T a) { return std::log2(a); });
  if (opcode == "sin") return Single::each(type, []<class T>(T a) { return std::sin(a); });
  if (opcode == "cos") return Single::each(type, []<class T>(T a) { return std::cos(a); });
  if (opcode == "tanh") return Single::each(type, []<class T>(T a) { return std::tanh(a); });
  return nullptr;
}

Handler binary_of(Statement& statement, Type type, bool approximate) {
  const std::string_view opcode = statement.opcode;
  if (opcode == "add") return Floats::each(type, []<class T>(T a, T b) { return a + b; });
  if (opcode == "sub") return Floats::each(type, []<class T>(T a, T b) { return a - b; });
  if (opcode == "mul") return Floats::each(type, []<class T>(T a, T b) { return a * b; });
  if (opcode == "div" && approximate) {
    return Floats::each(type, []<class T>(T a, T b) { return std::abs(b) > 0x1p126F ? a * 0 : a / b; });
  }
  if (opcode == "div") return Floats::each(type, []<class T>(T a, T b) { return a / b; });
  if (opcode == "copysign") return Floats::each(type, []<class T>(T a, T b) { return std::copysign(b, a); });
  if (opcode != "min" && opcode != "max") return nullptr;
  if (statement.take("NaN")) {
    return opcode == "max" ? Floats::each(type, extreme<true, true>)
                           : Floats::each(type, extreme<false, true>);
  }
  return opcode == "max" ? Floats::each(type, extreme<true, false>)
                         : Floats::each(type, extreme<false, false>);
}

Handler ternary_of(Statement& statement, Type type) {
  if (statement.opcode != "fma" && statement.opcode != "mad") return nullptr;
  return Floats::each(type, []<class T>(T a, T b, T c) { return std::fma(a, b, c); });
}

}  // namespace

Slot flushed(Builder& builder, Slot value) { return builder.compute(only(flush_to_zero), {value}); }

void emit_rounded(Builder& builder, Statement& statement, Handler handler, Type type, bool flush,
                  std::array<Slot, 3> in) {
  const Slot out = builder.target(statement[0], type);
  Instruction& instruction = builder.emit(handler, out, {in[0], in[1], in[2]});
  const std::string_view rounding = statement.take_any({"rn", "rz", "rm", "rp"});
  if (!rounding.empty() && rounding != "rn") {
    instruction.inner = std::exchange(instruction.run, with_rounding);
    instruction.immediate = rounding == "rz" ? FE_TOWARDZERO : (rounding == "rm" ? FE_DOWNWARD : FE_UPWARD);
  }
  if (flush && type == f32) builder.emit(only(flush_to_zero), out, {out});
  if (statement.take("sat")) {
    builder.emit(Floats::each(type, []<class T>(T a) -> T { return a > 0 ? (a < 1 ? a : 1) : 0; }), out,
                 {out});
  }
}

bool decode_floating(Builder& builder, Statement& statement) {
  if (!statement.peek_type().value_or(u32).is_float()) return false;
  const Type type = statement.take_type();
  const bool flush = statement.take("ftz");
  const bool approximate = statement.take_any({"approx", "full"}) == "approx";
  const size_t inputs = statement.operands.size() - 1;
  Handler handler = nullptr;
  if (inputs == 1) {
    handler =
        type == f64 && flush ? coarse_estimate_of(statement.opcode) : float_unary_of(statement.opcode, type);
  }
  if (inputs == 2) handler = binary_of(statement, type, approximate);
  if (inputs == 3) handler = ternary_of(statement, type);
  if (handler == nullptr) return false;

  std::array<Slot, 3> in{};
  for (size_t i = 0; i < inputs; ++i) {
    in[i] = builder.source(statement[i + 1], type);
    if (flush && type == f32) in[i] = flushed(builder, in[i]);
  }
  emit_rounded(builder, statement, handler, type, flush, in);
  return true;
}

}  // namespace sim
