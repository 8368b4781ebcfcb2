// Operators, calls and indexing.

#include <algorithm>
#include <utility>

#include "errors.h"
#include "grammar.h"

namespace kiln::repl {
namespace {

Precedence infix_precedence(const Token& token) {
  using P = Precedence;
  static constexpr std::pair<std::string_view, Precedence> operators[] = {
      {"or", P::or_},        {"and", P::and_},      {"==", P::comparison},  {"!=", P::comparison},
      {"<", P::comparison},  {"<=", P::comparison}, {">", P::comparison},   {">=", P::comparison},
      {"is", P::comparison}, {"in", P::comparison}, {"not", P::comparison}, {"|", P::bit_or},
      {"^", P::bit_xor},     {"&", P::bit_and},     {"<<", P::shift},       {">>", P::shift},
      {"+", P::sum},         {"-", P::sum},         {"*", P::product},      {"/", P::product},
      {"//", P::product},    {"%", P::product},     {"@", P::product},      {"**", P::power}};
  if (token.kind != Token::Kind::symbol) return P::none;
  for (const auto& [symbol, precedence] : operators) {
    if (token.text == symbol) return precedence;
  }
  return P::none;
}

Precedence tighter(Precedence precedence) {
  return static_cast<Precedence>(static_cast<int>(precedence) + 1);
}

}  // namespace

NodePtr Parser::items_or_one(Rule item) { return items_after((this->*item)(), item); }

NodePtr Parser::items_after(NodePtr first, Rule item) {
  if (!at(",")) {
    if (first->kind == Kind::starred)
      throw SyntaxError("'*' unpacks only in a call, a tuple or a list", first->offset);
    return first;
  }
  const auto ends_items = [&] {
    return at_line_end() || at(")") || at("]") || at("=") || at(";") || at("in") ||
           (at(":") && item != &Parser::index);
  };
  Node node = begin(Kind::tuple, first);
  while (accept(",") && !ends_items()) {
    node.children.push_back((this->*item)());
  }
  return finish(std::move(node));
}

NodePtr Parser::starred_or_expression() {
  if (!at("*")) return expression();
  Node node = begin(Kind::starred);
  ++position_;
  node.children = {operation(Precedence::bit_or)};
  return finish(std::move(node));
}

NodePtr Parser::expression() {
  descend();
  NodePtr result = at("lambda") ? lambda() : operation(Precedence::or_);
  if (accept("if")) {
    Node node = begin(Kind::conditional, result);
    node.children.push_back(operation(Precedence::or_));
    expect("else");
    node.children.push_back(expression());
    result = finish(std::move(node));
  }
  --nesting_;
  return result;
}

NodePtr Parser::lambda() {
  Node node = begin(Kind::lambda);
  ++position_;
  while (!at(":")) {
    if (std::count(node.names.begin(), node.names.end(), peek().text) > 0) fail("a new name");
    node.names.push_back(name());
    if (!node.children.empty() && !at("=")) fail("'=' and a default, since an earlier parameter has one");
    if (accept("=")) node.children.push_back(expression());
    if (!accept(",")) break;
  }
  expect(":");
  node.children.insert(node.children.begin(), expression());
  return finish(std::move(node));
}

NodePtr Parser::operation(Precedence loosest) {
  descend();
  NodePtr left = prefixed(loosest);
  for (Precedence next = infix_precedence(peek()); next >= loosest; next = infix_precedence(peek())) {
    if (next == Precedence::comparison) {
      left = comparison(left);
      continue;
    }
    Node node = begin(Kind::binary, left);
    node.text = take();
    // `**` groups to the right, and its exponent may have a sign.
    node.children.push_back(operation(next == Precedence::power ? Precedence::sign : tighter(next)));
    left = finish(std::move(node));
  }
  --nesting_;
  return left;
}

NodePtr Parser::prefixed(Precedence loosest) {
  const bool is_not = at("not") && loosest <= Precedence::not_;
  if (!is_not && !at("-") && !at("+") && !at("~")) return postfixed();
  Node node = begin(Kind::unary);
  node.text = take();
  node.children = {operation(is_not ? Precedence::not_ : Precedence::sign)};
  return finish(std::move(node));
}

NodePtr Parser::comparison(const NodePtr& first) {
  Node node = begin(Kind::comparison, first);
  while (infix_precedence(peek()) == Precedence::comparison) {
    std::string symbol = take();
    if (symbol == "is" && accept("not")) symbol = "is not";
    if (symbol == "not") {
      expect("in");
      symbol = "not in";
    }
    node.names.push_back(symbol);
    node.children.push_back(operation(tighter(Precedence::comparison)));
  }
  return finish(std::move(node));
}

NodePtr Parser::postfixed() {
  NodePtr result = atom();
  while (at(".") || at("(") || at("[")) {
    Node node = begin(Kind::call, result);
    if (accept(".")) {
      node.kind = Kind::attribute;
      node.text = name();
    } else if (accept("[")) {
      node.kind = Kind::subscript;
      node.children.push_back(items_or_one(&Parser::index));
      expect("]");
    } else {
      arguments(node);
    }
    result = finish(std::move(node));
  }
  return result;
}

void Parser::arguments(Node& call) {
  ++position_;
  for (bool more = !accept(")"); more; more = continues(")")) {
    Node keyword = begin(Kind::keyword);
    if (at(Token::Kind::name) && peek(1).text == "=") {
      if (std::count(call.names.begin(), call.names.end(), peek().text) > 0)
        fail("a keyword not given before");
      keyword.text = take();
      ++position_;
    } else if (!accept("**")) {
      if (!call.names.empty()) fail("a keyword: positional arguments come first");
      call.children.push_back(starred_or_expression());
      if (!at("for")) continue;
      call.children.back() = comprehension(call.children.back(), "generator");
      if (call.children.size() == 2 && at(")")) continue;
      throw SyntaxError("a generator among other arguments needs brackets of its own", keyword.offset);
    }
    keyword.children = {expression()};
    call.names.push_back(keyword.text);
    call.children.push_back(finish(std::move(keyword)));
  }
}

NodePtr Parser::slice_bound() {
  return at(":") || at(",") || at("]") ? finish(begin(Kind::literal)) : expression();
}

NodePtr Parser::index() {
  NodePtr start = at(":") ? slice_bound() : starred_or_expression();
  if (start->kind == Kind::starred || !accept(":")) return start;
  Node node = begin(Kind::slice, start);
  node.children.push_back(slice_bound());
  node.children.push_back(accept(":") ? slice_bound() : finish(begin(Kind::literal)));
  return finish(std::move(node));
}

}  // namespace kiln::repl
