// Names, literals, and whatever stands in brackets or quotes.

#include <utility>

#include "errors.h"
#include "grammar.h"

namespace kiln::repl {

NodePtr Parser::atom() {
  if (at("(")) return parenthesized();
  if (at("[")) return list();
  if (at("{")) return dict();
  if (at(Token::Kind::string)) return strings();
  Node node = begin(Kind::literal);
  if (at(Token::Kind::literal)) {
    node.literal = tokens_[position_++].literal;
  } else if (at(Token::Kind::name)) {
    node.kind = Kind::name;
    node.text = take();
  } else {
    fail("an expression");
  }
  return finish(std::move(node));
}

NodePtr Parser::parenthesized() {
  Node empty = begin(Kind::tuple);
  ++position_;
  if (accept(")")) return finish(std::move(empty));
  const NodePtr first = starred_or_expression();
  NodePtr inner =
      at("for") ? comprehension(first, "generator") : items_after(first, &Parser::starred_or_expression);
  expect(")");
  return inner;
}

NodePtr Parser::list() {
  Node node = begin(Kind::list);
  ++position_;
  for (bool more = !accept("]"); more; more = continues("]")) {
    node.children.push_back(starred_or_expression());
    if (node.children.size() > 1 || !at("for")) continue;
    NodePtr result = comprehension(node.children[0], "list");
    expect("]");
    return result;
  }
  return finish(std::move(node));
}

NodePtr Parser::dict() {
  Node node = begin(Kind::dict);
  ++position_;
  for (bool more = !accept("}"); more; more = continues("}")) {
    if (accept("**")) {
      node.children.push_back(finish(begin(Kind::keyword)));
      node.children.push_back(operation(Precedence::bit_or));
      continue;
    }
    node.children.push_back(expression());
    if (node.children.size() == 1 && (at(",") || at("}") || at("for")))
      throw SyntaxError("sets are not supported; use a list or a dict", node.offset);
    expect(":");
    node.children.push_back(expression());
    if (node.children.size() > 2 || !at("for")) continue;
    node.kind = Kind::tuple;
    NodePtr result = comprehension(finish(std::move(node)), "dict");
    expect("}");
    return result;
  }
  return finish(std::move(node));
}

NodePtr Parser::comprehension(const NodePtr& item, std::string result) {
  if (item->kind == Kind::starred)
    throw SyntaxError("a comprehension's item cannot have a '*'", item->offset);
  Node node = begin(Kind::comprehension, item);
  node.text = std::move(result);
  while (accept("for")) {
    Node clause = begin(Kind::clause, loop_target());
    do {
      clause.children.push_back(operation(Precedence::or_));
    } while (accept("if"));
    node.children.push_back(finish(std::move(clause)));
  }
  return finish(std::move(node));
}

// Strings that stand side by side are one.
NodePtr Parser::strings() {
  Node node = begin(Kind::literal);
  if (peek().text.ends_with("'''") || peek().text.ends_with(R"(""")")) node.text = "triple";
  std::vector<StringPiece> pieces(1);
  for (; at(Token::Kind::string); ++position_) {
    for (StringPiece piece : peek().pieces) {
      piece.text = std::move(pieces.back().text.append(piece.text));
      pieces.back() = std::move(piece);
      if (pieces.back().has_field) pieces.emplace_back();
    }
  }
  if (pieces.size() == 1) {
    node.literal = pieces[0].text;
    return finish(std::move(node));
  }
  node = {.kind = Kind::joined, .children = joined(pieces)->children, .offset = node.offset};
  return finish(std::move(node));
}

NodePtr Parser::joined(const std::vector<StringPiece>& pieces) {
  Node node = begin(Kind::joined);
  for (const StringPiece& piece : pieces) {
    if (!piece.text.empty()) node.children.push_back(finish({.literal = piece.text}));
    if (!piece.has_field) continue;
    Parser inner(source_.substr(0, piece.end), piece.start);
    // A field may span lines, as if it were in brackets.
    std::erase_if(inner.tokens_, [](const Token& token) { return token.kind == Token::Kind::line; });
    inner.tokens_.back().offset = piece.end;
    inner.nesting_ = nesting_;
    Node field = begin(Kind::field, inner.items_or_one());
    if (!inner.at(Token::Kind::end)) inner.fail("'}'");
    field.text = piece.conversion;
    field.children.push_back(joined(piece.spec));
    node.children.push_back(finish(std::move(field)));
  }
  return finish(std::move(node));
}

}  // namespace kiln::repl
