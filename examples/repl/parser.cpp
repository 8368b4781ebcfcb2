#include "parser.h"

#include <algorithm>

#include "errors.h"
#include "lexer.h"

namespace kiln::repl {
namespace {

constexpr int max_nesting = 200;
constexpr int max_height = 500;

/// Loosest first.
enum class Precedence {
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

class Parser {
  using Kind = Node::Kind;

 public:
  explicit Parser(std::string_view source) : tokens_(tokenize(source)) {}

  std::vector<NodePtr> statements() {
    std::vector<NodePtr> result;
    while (!at_end()) {
      result.push_back(statement());
      if (!accept(";") && !at_end()) fail("the end of the statement");
    }
    return result;
  }

 private:
  const Token& peek() const { return tokens_[position_]; }
  bool at_end() const { return peek().kind == Token::Kind::end; }
  bool at(std::string_view symbol) const {
    return peek().kind == Token::Kind::symbol && peek().text == symbol;
  }
  std::string take() { return std::string(tokens_[position_++].text); }

  bool accept(std::string_view symbol) {
    if (!at(symbol)) return false;
    ++position_;
    return true;
  }

  void expect(std::string_view symbol) {
    if (!accept(symbol)) fail("'" + std::string(symbol) + "'");
  }

  [[noreturn]] void fail(const std::string& expected) const {
    for (const std::string_view word : {"for", "while", "def", "class", "with", "try", "if"}) {
      if (!at(word)) continue;
      throw SyntaxError(
          "'" + std::string(word) + "' is not supported: there are no loops, blocks or definitions",
          peek().offset);
    }
    throw SyntaxError("expected " + expected, peek().offset);
  }

  std::string name() {
    if (peek().kind != Token::Kind::name) fail("a name");
    return take();
  }

  /// A node that starts at the next token.
  Node begin(Kind kind) const { return {.kind = kind, .offset = peek().offset}; }

  /// A node that starts with `first`.
  static Node begin(Kind kind, const NodePtr& first) {
    return {.kind = kind, .children = {first}, .offset = first->offset};
  }

  NodePtr finish(Node node) const {
    for (const NodePtr& child : node.children) node.height = std::max(node.height, child->height + 1);
    if (node.height > max_height) throw SyntaxError("the expression is nested too deeply", peek().offset);
    return std::make_shared<const Node>(std::move(node));
  }

  NodePtr statement() {
    if (at("import") || at("from")) return import();
    if (at("del")) return deletion();
    NodePtr first = items_or_one();
    const bool is_augmented =
        peek().kind == Token::Kind::symbol && peek().text.size() > 1 && peek().text.ends_with('=');
    if (!is_augmented && !at("=")) return first;

    Node node = begin(is_augmented ? Kind::augmented : Kind::assignment, first);
    if (is_augmented) {
      check_target(*first, false);
      node.text = take();
      node.text.pop_back();
      node.children.push_back(items_or_one());
    }
    while (!is_augmented && accept("=")) {
      check_target(*node.children.back(), true);
      node.children.push_back(items_or_one());
    }
    return finish(std::move(node));
  }

  static void check_target(const Node& target, bool may_unpack) {
    if (may_unpack && (target.kind == Kind::tuple || target.kind == Kind::list)) {
      int stars = 0;
      for (const NodePtr& child : target.children) {
        const bool is_starred = child->kind == Kind::starred;
        if (is_starred && ++stars > 1) throw SyntaxError("only one target can have a '*'", child->offset);
        check_target(is_starred ? *child->children[0] : *child, true);
      }
    } else if (target.kind != Kind::name && target.kind != Kind::attribute &&
               target.kind != Kind::subscript) {
      throw SyntaxError("cannot assign to this", target.offset);
    }
  }

  std::string dotted_name() {
    std::string path = name();
    while (accept(".")) path += "." + name();
    return path;
  }

  NodePtr import() {
    Node node = begin(Kind::import);
    const bool is_from = take() == "from";
    node.text = dotted_name();
    if (is_from) {
      expect("import");
      node.names = {name()};
      node.text += "." + node.names[0];
    }
    if (accept("as")) node.names = {name()};
    return finish(std::move(node));
  }

  NodePtr deletion() {
    Node node = begin(Kind::deletion);
    ++position_;
    do {
      node.names.push_back(name());
    } while (accept(","));
    return finish(std::move(node));
  }

  /// One item, or a tuple of them if there is a comma.
  NodePtr items_or_one(NodePtr (Parser::*item)() = &Parser::starred_or_expression) {
    NodePtr first = (this->*item)();
    if (!at(",")) {
      if (first->kind == Kind::starred)
        throw SyntaxError("'*' unpacks only in a call, a tuple or a list", first->offset);
      return first;
    }
    Node node = begin(Kind::tuple, first);
    while (accept(",") && !(at_end() || at(")") || at("]") || at("=") || at(";"))) {
      node.children.push_back((this->*item)());
    }
    return finish(std::move(node));
  }

  NodePtr starred_or_expression() {
    if (!at("*")) return expression();
    Node node = begin(Kind::starred);
    ++position_;
    node.children = {operation(Precedence::bit_or)};
    return finish(std::move(node));
  }

  /// Every cycle of the grammar passes through one of the two callers.
  void descend() {
    if (++nesting_ > 2 * max_nesting) throw SyntaxError("the expression is nested too deeply", peek().offset);
  }

  NodePtr expression() {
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

  NodePtr lambda() {
    Node node = begin(Kind::lambda);
    ++position_;
    while (!at(":")) {
      if (std::count(node.names.begin(), node.names.end(), peek().text) > 0) fail("a new name");
      node.names.push_back(name());
      if (!accept(",")) break;
    }
    expect(":");
    node.children = {expression()};
    return finish(std::move(node));
  }

  /// Takes the operators that bind at least as tightly as `loosest`.
  NodePtr operation(Precedence loosest) {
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

  NodePtr prefixed(Precedence loosest) {
    const bool is_not = at("not") && loosest <= Precedence::not_;
    if (!is_not && !at("-") && !at("+") && !at("~")) return postfixed();
    Node node = begin(Kind::unary);
    node.text = take();
    node.children = {operation(is_not ? Precedence::not_ : Precedence::sign)};
    return finish(std::move(node));
  }

  NodePtr comparison(const NodePtr& first) {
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

  NodePtr postfixed() {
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

  /// After an item: takes a comma, and says whether more items come before `closer`.
  bool continues(std::string_view closer) {
    if (!accept(",") && !at(closer)) fail("',' or '" + std::string(closer) + "'");
    return !accept(closer);
  }

  void arguments(Node& call) {
    ++position_;
    for (bool more = !accept(")"); more; more = continues(")")) {
      if (peek().kind != Token::Kind::name || tokens_[position_ + 1].text != "=") {
        if (!call.names.empty()) fail("a keyword: positional arguments come first");
        call.children.push_back(starred_or_expression());
        continue;
      }
      if (std::count(call.names.begin(), call.names.end(), peek().text) > 0)
        fail("a keyword not given before");
      Node keyword = begin(Kind::keyword);
      keyword.text = take();
      ++position_;
      keyword.children = {expression()};
      call.names.push_back(keyword.text);
      call.children.push_back(finish(std::move(keyword)));
    }
  }

  NodePtr slice_bound() {
    return at(":") || at(",") || at("]") ? finish(begin(Kind::literal)) : expression();
  }

  NodePtr index() {
    NodePtr start = at(":") ? slice_bound() : starred_or_expression();
    if (start->kind == Kind::starred || !accept(":")) return start;
    Node node = begin(Kind::slice, start);
    node.children.push_back(slice_bound());
    node.children.push_back(accept(":") ? slice_bound() : finish(begin(Kind::literal)));
    return finish(std::move(node));
  }

  NodePtr atom() {
    Node node = begin(Kind::literal);
    if (peek().kind == Token::Kind::literal) {
      node.literal = tokens_[position_++].literal;
    } else if (peek().kind == Token::Kind::name) {
      node.kind = Kind::name;
      node.text = take();
    } else if (accept("[")) {
      node.kind = Kind::list;
      for (bool more = !accept("]"); more; more = continues("]"))
        node.children.push_back(starred_or_expression());
    } else if (accept("{")) {
      node.kind = Kind::dict;
      for (bool more = !accept("}"); more; more = continues("}")) {
        node.children.push_back(expression());
        expect(":");
        node.children.push_back(expression());
      }
    } else if (!accept("(")) {
      fail("an expression");
    } else if (accept(")")) {
      node.kind = Kind::tuple;
    } else {
      NodePtr inner = items_or_one();
      expect(")");
      return inner;
    }
    return finish(std::move(node));
  }

  std::vector<Token> tokens_;
  std::size_t position_ = 0;
  int nesting_ = 0;
};

}  // namespace

std::vector<NodePtr> parse(std::string_view source) { return Parser(source).statements(); }

}  // namespace kiln::repl
