#pragma once

// The parser's inside. parser.cpp reads tokens, and parse_statements.cpp and parse_expressions.cpp have the
// rules.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lexer.h"
#include "parser.h"

namespace kiln::repl {

/// Loosest first.
enum class Precedence : std::uint8_t {
  none,
  or_,
  and_,
  not_,
  comparison,
  bit_or,
  bit_xor,
  bit_and,
  shift,
  sum,
  product,
  sign,
  power
};

class Parser {
 public:
  Parser(std::string_view source, std::size_t start) : source_(source), tokens_(tokenize(source, start)) {}

  std::vector<NodePtr> program();

 private:
  using Kind = Node::Kind;
  using Rule = NodePtr (Parser::*)();
  /// A statement that does not start its line has none, and so no indented block and no `else`.
  using Indentation = std::optional<std::string_view>;

  const Token& peek(std::size_t ahead = 0) const { return tokens_[position_ + ahead]; }
  bool at(Token::Kind kind) const { return peek().kind == kind; }
  bool at(std::string_view symbol) const { return at(Token::Kind::symbol) && peek().text == symbol; }
  bool at_line_end() const { return at(Token::Kind::line) || at(Token::Kind::end); }
  std::string take() { return std::string(tokens_[position_++].text); }
  bool accept(std::string_view symbol);
  void expect(std::string_view symbol);
  std::string name();
  /// After an item: takes a comma, and says whether more items come before `closer`.
  bool continues(std::string_view closer);
  [[noreturn]] void fail(const std::string& expected) const;
  /// Refuses, by name, a part of Python that the REPL leaves out.
  void check_supported() const;

  /// A node that starts at the next token.
  Node begin(Kind kind) const { return {.kind = kind, .offset = peek().offset}; }
  /// A node that starts with `first`.
  static Node begin(Kind kind, const NodePtr& first) {
    return {.kind = kind, .children = {first}, .offset = first->offset};
  }
  NodePtr finish(Node node) const;
  /// Every cycle of the rules for expressions passes through this.
  void descend();

  void line(Indentation indentation, std::vector<NodePtr>& statements);
  NodePtr block(Indentation header);
  bool accept_clause(Indentation header, std::string_view keyword);
  NodePtr branch(Indentation header);
  NodePtr loop(Indentation header);
  NodePtr with(Indentation header);
  bool has_bracketed_managers() const;
  NodePtr simple_statement();
  NodePtr assignment_or_expression();
  NodePtr imports();
  std::string dotted_name();
  NodePtr target();
  NodePtr loop_target();
  static void check_target(const Node& target, bool may_unpack);

  /// One item, or a tuple of them if there is a comma.
  NodePtr items_or_one(Rule item = &Parser::starred_or_expression);
  NodePtr items_after(NodePtr first, Rule item);
  NodePtr starred_or_expression();
  NodePtr expression();
  NodePtr lambda();
  /// Takes the operators that bind at least as tightly as `loosest`.
  NodePtr operation(Precedence loosest);
  NodePtr prefixed(Precedence loosest);
  NodePtr comparison(const NodePtr& first);
  NodePtr postfixed();
  void arguments(Node& call);
  NodePtr slice_bound();
  NodePtr index();

  NodePtr atom();
  NodePtr parenthesized();
  NodePtr list();
  NodePtr dict();
  NodePtr comprehension(const NodePtr& item, std::string result);
  NodePtr strings();
  NodePtr joined(const std::vector<StringPiece>& pieces);

  std::string_view source_;
  std::vector<Token> tokens_;
  std::size_t position_ = 0;
  int nesting_ = 0;
  int open_blocks_ = 0;
  int open_loops_ = 0;
};

}  // namespace kiln::repl
