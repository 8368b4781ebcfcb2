#include "parser.h"

#include <algorithm>
#include <utility>

#include "errors.h"
#include "grammar.h"

namespace kiln::repl {
namespace {

constexpr int max_nesting = 200;
constexpr int max_height = 500;

constexpr std::pair<std::string_view, const char*> left_out[] = {
    {"def", "'def' is not supported; use a lambda"},
    {"return", "'return' is not supported, since there is no 'def'"},
    {"global", "'global' is not supported, since there is no 'def'"},
    {"nonlocal", "'nonlocal' is not supported, since there is no 'def'"},
    {"yield", "'yield' is not supported; use a generator expression"},
    {"class",
     "'class' is not supported, so nn.Module has no subclasses here; join layers with nn.Sequential, or "
     "assign layers and a forward lambda to an nn.Module()"},
    {"try", "'try' is not supported"},
    {"except", "'except' is not supported"},
    {"finally", "'finally' is not supported"},
    {"raise", "'raise' is not supported; use 'assert'"},
    {"async", "'async' is not supported"},
    {"await", "'await' is not supported"},
    {":=", "':=' is not supported; assign in a statement of its own"},
};

}  // namespace

bool Parser::accept(std::string_view symbol) {
  if (!at(symbol)) return false;
  ++position_;
  return true;
}

void Parser::expect(std::string_view symbol) {
  if (!accept(symbol)) fail("'" + std::string(symbol) + "'");
}

std::string Parser::name() {
  if (peek().kind != Token::Kind::name) fail("a name");
  return take();
}

bool Parser::continues(std::string_view closer) {
  if (!accept(",") && !at(closer)) fail("',' or '" + std::string(closer) + "'");
  return !accept(closer);
}

void Parser::fail(const std::string& expected) const {
  check_supported();
  // The caret of an unfinished line goes just after its last token.
  const bool is_after_line = at(Token::Kind::line) && position_ > 0;
  const Token& token = tokens_[position_ - (is_after_line ? 1 : 0)];
  throw SyntaxError("expected " + expected, token.offset + (is_after_line ? token.text.size() : 0));
}

void Parser::check_supported() const {
  for (const auto& [symbol, message] : left_out) {
    if (at(symbol)) throw SyntaxError(message, peek().offset);
  }
}

NodePtr Parser::finish(Node node) const {
  for (const NodePtr& child : node.children) node.height = std::max(node.height, child->height + 1);
  if (node.height > max_height) throw SyntaxError("the expression is nested too deeply", peek().offset);
  return std::make_shared<const Node>(std::move(node));
}

void Parser::descend() {
  if (++nesting_ > 2 * max_nesting) throw SyntaxError("the expression is nested too deeply", peek().offset);
}

std::vector<NodePtr> parse(std::string_view source, std::size_t start) {
  return Parser(source, start).program();
}

}  // namespace kiln::repl
