// Comparisons and selections.
#include <cmath>

#include "ptx/builder.h"
#include "ptx/warp.h"

namespace sim {
namespace {

/// "gt" and "ge" are "lt" and "le" with their operands swapped.
Handler relation_of(std::string_view name, Type type) {
  if (name == "eq") return Numbers::each(type, []<class T>(T a, T b) { return truth(a == b); });
  if (name == "lt" || name == "lo" || name == "gt" || name == "hi") {
    return Numbers::each(type, []<class T>(T a, T b) { return truth(a < b); });
  }
  if (name == "le" || name == "ls" || name == "ge" || name == "hs") {
    return Numbers::each(type, []<class T>(T a, T b) { return truth(a <= b); });
  }
  if (name == "neu" || (name == "ne" && !type.is_float())) {
    return Numbers::each(type, []<class T>(T a, T b) { return truth(a != b); });
  }
  if (name == "ne") return Floats::each(type, []<class T>(T a, T b) { return truth(a < b) | truth(a > b); });
  if (name == "equ")
    return Floats::each(type, []<class T>(T a, T b) { return ~(truth(a < b) | truth(a > b)); });
  if (name == "ltu" || name == "gtu")
    return Floats::each(type, []<class T>(T a, T b) { return ~truth(a >= b); });
  if (name == "leu" || name == "geu")
    return Floats::each(type, []<class T>(T a, T b) { return ~truth(a > b); });
  if (name == "nan")
    return Floats::each(type, []<class T>(T a, T b) { return truth(std::isunordered(a, b)); });
  if (name == "num")
    return Floats::each(type, []<class T>(T a, T b) { return ~truth(std::isunordered(a, b)); });
  return nullptr;
}

Handler test_of(std::string_view name, Type type) {
  if (name == "finite") return Floats::each(type, []<class T>(T a) { return truth(std::isfinite(a)); });
  if (name == "infinite") return Floats::each(type, []<class T>(T a) { return truth(std::isinf(a)); });
  if (name == "number") return Floats::each(type, []<class T>(T a) { return ~truth(std::isnan(a)); });
  if (name == "notanumber") return Floats::each(type, []<class T>(T a) { return truth(std::isnan(a)); });
  if (name == "normal")
    return Floats::each(type, []<class T>(T a) { return truth(std::isnormal(a) || a == 0); });
  if (name != "subnormal") return nullptr;
  return Floats::each(type, []<class T>(T a) { return truth(std::fpclassify(a) == FP_SUBNORMAL); });
}

void emit_relation(Builder& builder, Statement& statement, Slot out) {
  const std::string_view name =
      statement.take_any({"eq", "ne", "lt", "le", "gt", "ge", "lo", "ls", "hi", "hs", "equ", "neu", "ltu",
                          "leu", "gtu", "geu", "nan", "num"});
  const Type type = statement.take_type();
  Slot a = builder.source(statement[1], type);
  Slot b = builder.source(statement[2], type);
  if (statement.take("ftz")) {
    a = flushed(builder, a);
    b = flushed(builder, b);
  }
  if (name.starts_with('g') || name.starts_with('h')) std::swap(a, b);
  builder.emit(relation_of(name, type), out, {a, b});
}

void decode_setp(Builder& builder, Statement& statement) {
  const std::span<const Operand> targets = statement[0].elements();
  const std::string_view logic = statement.take_any({"and", "or", "xor"});
  if (logic.empty() && targets.size() == 1)
    return emit_relation(builder, statement, builder.target(targets[0], pred));
  const Slot relation = builder.temporary();
  emit_relation(builder, statement, relation);
  const Slot all = builder.constant(truth(true));
  const Slot other =
      logic.empty() ? all : builder.compute(copy_of(pred), {builder.source(statement[3], pred)});
  const Handler combine = logic_of(logic.empty() ? "and" : logic, pred);
  builder.emit(combine, builder.target(targets[0], pred), {relation, other});
  if (targets.size() == 1) return;
  const Slot opposite = builder.compute(logic_of("xor", pred), {relation, all});
  builder.emit(combine, builder.target(targets[1], pred), {opposite, other});
}

void decode_set(Builder& builder, Statement& statement) {
  const Type result = statement.take_type();
  const Slot relation = builder.temporary();
  emit_relation(builder, statement, relation);
  const Slot yes = builder.constant(result == f32 ? std::bit_cast<uint32_t>(1.0F) : truth(true));
  builder.emit(result.bits == 32 ? logic_of("and", u32) : nullptr, builder.target(statement[0], result),
               {relation, yes});
}

void decode_slct(Builder& builder, Statement& statement) {
  const Type type = statement.take_type();
  const Type tested = statement.take_type();
  const Slot condition =
      builder.compute(relation_of("le", tested), {builder.constant(0), builder.source(statement[3], tested)});
  builder.emit(selection_of(type), builder.target(statement[0], type),
               {builder.source(statement[1], type), builder.source(statement[2], type), condition});
}

}  // namespace

Handler selection_of(Type type) {
  return Words::each(type.bits == 64 ? u64 : u32,
                     []<class T>(T a, T b, uint32_t p) { return p != 0 ? a : b; });
}

bool decode_comparison(Builder& builder, Statement& statement) {
  if (statement.opcode == "setp") {
    decode_setp(builder, statement);
  } else if (statement.opcode == "set") {
    decode_set(builder, statement);
  } else if (statement.opcode == "slct") {
    decode_slct(builder, statement);
  } else if (statement.opcode == "selp") {
    const Type type = statement.take_type();
    builder.emit_plain(selection_of(type), statement, type, {type, type, pred});
  } else if (statement.opcode == "testp") {
    const Type type = statement.take_type();
    const std::string_view name =
        statement.take_any({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
    builder.emit_plain(test_of(name, type), statement, pred, {type});
  } else {
    return false;
  }
  return true;
}

}  // namespace sim
