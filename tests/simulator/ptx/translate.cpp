// Walks a kernel's body: declarations, scopes, labels, branches and calls.
#include <algorithm>

#include "ptx/builder.h"
#include "ptx/warp.h"
#include "violation.h"

namespace sim {
namespace {

using End = BasicBlock::End;

class Translator {
 public:
  Translator(const Source& source, const Function& kernel) : source_(source), builder_(source, kernel) {
    inline_body(kernel);
  }

  Program finish() { return builder_.finish(); }

 private:
  struct Call {
    const Function* function;
    int return_block;
  };

  void inline_body(const Function& function) {
    calls_.push_back({&function, builder_.new_block()});
    scope(function.body);
    builder_.continue_in(calls_.back().return_block);
    calls_.pop_back();
  }

  void scope(std::span<const Token> tokens) {
    builder_.open_scope();
    define_labels(Cursor(tokens));
    for (Cursor cursor(tokens); !cursor.done();) {
      if (cursor.peek() == "{") {
        scope(cursor.braces());
      } else if (cursor.peek(1) == ":") {
        label(cursor);
      } else if (cursor.peek().starts_with('.')) {
        declaration(cursor);
      } else {
        instruction(cursor);
      }
    }
    builder_.close_scope();
  }

  /// Labels and branch tables may be used before they are defined.
  void define_labels(Cursor cursor) {
    std::vector<std::pair<std::string_view, Cursor>> tables;
    while (!cursor.done()) {
      if (cursor.peek() == "{") {
        cursor.braces();
        continue;
      }
      const std::string_view name = cursor.next();
      if (!cursor.accept(":")) continue;
      builder_.define(name, {.kind = Symbol::Kind::label, .blocks = {builder_.new_block()}});
      if (cursor.accept(".branchtargets")) tables.emplace_back(name, cursor);
    }
    for (auto& [name, list] : tables) {
      std::vector<int> blocks;
      while (!list.accept(";")) {
        blocks.push_back(blocks_of(list.next())[0]);
        list.accept(",");
      }
      builder_.find(name).blocks = blocks;
    }
  }

  std::vector<int> blocks_of(std::string_view name) {
    const Symbol& symbol = builder_.find(name);
    if (symbol.blocks.empty()) bad_ptx("'{}' is not a label", name);
    return symbol.blocks;
  }

  static void skip_statement(Cursor& cursor) {
    while (!cursor.accept(";")) cursor.next();
  }

  void label(Cursor& cursor) {
    const std::string_view name = cursor.next();
    cursor.expect(":");
    if (cursor.peek() == ".branchtargets") return skip_statement(cursor);
    builder_.continue_in(blocks_of(name)[0]);
  }

  void declaration(Cursor& cursor) {
    if (cursor.peek() == ".pragma") return skip_statement(cursor);
    if (!cursor.accept(".reg")) {
      const Variable variable = parse_variable(cursor);
      builder_.define(variable.name, builder_.place(variable));
      return cursor.expect(";");
    }
    const std::string_view type_name = cursor.next();
    const auto type = type_named(type_name.substr(1));
    if (!type && !type_name.ends_with("f16x2")) bad_ptx("unknown register type '{}'", type_name);
    const Symbol symbol{.wide = type && type->bits == 64};
    while (!cursor.accept(";")) {
      const std::string_view name = cursor.next();
      if (cursor.accept("<")) {
        cursor.integer();
        cursor.expect(">");
        builder_.define_numbered(name, symbol);
      } else {
        builder_.define(name, symbol);
      }
      cursor.accept(",");
    }
  }

  void instruction(Cursor& cursor) {
    const int line = cursor.line();
    builder_.begin_statement(line);
    std::optional<Operand> guard;
    if (cursor.accept("@")) guard = parse_operand(cursor);
    Statement statement(cursor);
    try {
      if (guard) {
        guarded(*guard, statement);
      } else {
        decode(statement);
      }
      if (!statement.modifiers.empty()) bad_ptx("unknown modifier '.{}'", statement.modifiers[0]);
    } catch (const Violation& violation) {
      bad_ptx("cannot simulate '{}' in PTX line {}: {}", statement.spelling, line, violation.what());
    }
  }

  /// A guard is rare on anything but a branch, so it becomes a branch around the instruction.
  void guarded(Operand guard, Statement& statement) {
    const bool negated = std::exchange(guard.negated, false);
    const Slot condition = builder_.source(guard, pred);
    const bool is_branch = statement.opcode == "bra";
    const int taken = is_branch ? blocks_of(statement[0].text)[0] : builder_.new_block();
    const int after = builder_.new_block();
    const std::vector<int> successors{negated ? taken : after, negated ? after : taken};
    builder_.end_block(End::branch, successors, is_branch ? after : taken, condition);
    if (is_branch) {
      statement.take("uni");
    } else {
      decode(statement);
      builder_.continue_in(after);
    }
  }

  void decode(Statement& statement) {
    const bool known = control(statement) || decode_memory(builder_, statement) ||
                       decode_conversion(builder_, statement) || decode_comparison(builder_, statement) ||
                       decode_collective(builder_, statement) || decode_floating(builder_, statement) ||
                       decode_bitwise(builder_, statement) || decode_integer(builder_, statement) ||
                       decode_tensor_cores(builder_, statement);
    if (!known) bad_ptx("unknown instruction");
    builder_.end_statement();
  }

  bool control(Statement& statement) {
    const std::string_view opcode = statement.opcode;
    if (opcode == "bra") {
      builder_.end_block(End::jump, blocks_of(statement[0].text), builder_.new_block());
    } else if (opcode == "brx" && statement.take("idx")) {
      const Slot index = builder_.source(statement[0], u32);
      builder_.end_block(End::table, blocks_of(statement[1].text), builder_.new_block(), index);
    } else if (opcode == "ret") {
      builder_.end_block(End::jump, {calls_.back().return_block}, builder_.new_block());
    } else if (opcode == "exit") {
      builder_.end_block(End::exit, {}, builder_.new_block());
    } else if (opcode == "trap") {
      builder_.emit([](Warp&, const Instruction&) { refuse(CUDA_ERROR_LAUNCH_FAILED, "the kernel trapped"); },
                    0);
    } else if (opcode == "call") {
      call(statement);
    } else {
      return false;
    }
    statement.take("uni");
    return true;
  }

  void call(const Statement& statement) {
    const size_t name_index = statement[0].kind == Operand::Kind::list ? 1 : 0;
    const std::string_view name = statement[name_index].text;
    if (name == "__assertfail") {
      builder_.emit([](Warp&, const Instruction&) { refuse(CUDA_ERROR_ASSERT, "an assertion failed"); }, 0);
      return;
    }
    const auto found = source_.functions.find(name);
    if (found == source_.functions.end()) bad_ptx("the module does not define '{}'", name);
    const Function& callee = found->second;
    if (std::any_of(calls_.begin(), calls_.end(),
                    [&](const Call& call) { return call.function == &callee; })) {
      bad_ptx("'{}' is recursive", name);
    }
    builder_.open_scope();
    if (!callee.results.empty()) bind(callee.results, statement[0]);
    if (!callee.parameters.empty()) bind(callee.parameters, statement[name_index + 1]);
    inline_body(callee);
    builder_.close_scope();
  }

  void bind(const std::vector<Variable>& formals, const Operand& actuals) {
    if (formals.size() != actuals.items.size()) bad_ptx("expected {} arguments", formals.size());
    for (size_t i = 0; i < formals.size(); ++i) {
      builder_.define(formals[i].name, Symbol(builder_.find(actuals.items[i].text)));
    }
  }

  const Source& source_;
  Builder builder_;
  std::vector<Call> calls_;
};

}  // namespace

Program translate(const Source& source, const Function& kernel) {
  return Translator(source, kernel).finish();
}

}  // namespace sim
