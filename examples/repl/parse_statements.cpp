// Statements and their blocks.

#include <utility>

#include "errors.h"
#include "grammar.h"

namespace kiln::repl {
namespace {

constexpr int max_blocks = 100;

}  // namespace

std::vector<NodePtr> Parser::program() {
  std::vector<NodePtr> statements;
  while (!at(Token::Kind::end)) {
    const std::string_view indentation = tokens_[position_++].text;
    if (at("elif") || at("else")) {
      statements.push_back(branch(indentation));
    } else {
      line(indentation, statements);
    }
  }
  return statements;
}

// Unlike in Python, a statement with a block may follow a `:` or a `;`, and takes the rest of the line. So
// anything can be written on one line, as the JSON protocol and the commands need.
void Parser::line(Indentation indentation, std::vector<NodePtr>& statements) {
  for (;; indentation.reset()) {
    if (at("if")) return statements.push_back(branch(indentation));
    if (at("for") || at("while")) return statements.push_back(loop(indentation));
    if (at("with")) return statements.push_back(with(indentation));
    statements.push_back(simple_statement());
    if (!accept(";") && !at_line_end()) fail("the end of the statement");
    if (at_line_end()) return;
  }
}

NodePtr Parser::block(Indentation header) {
  Node node = begin(Kind::block);
  if (++open_blocks_ > max_blocks)
    throw SyntaxError("blocks are nested too deeply; the limit is " + std::to_string(max_blocks),
                      node.offset);
  expect(":");
  const auto at_inner_line = [&] { return at(Token::Kind::line) && !header->starts_with(peek().text); };
  if (!at_line_end()) {
    line({}, node.children);
  } else if (!header) {
    fail("a statement; one with an indented block must start its line");
  } else if (!at_inner_line()) {
    throw SyntaxError("expected an indented block", node.offset + 1);
  } else {
    for (const std::string_view body = peek().text; at_inner_line();) {
      const std::string_view own = peek().text;
      if (!own.starts_with(*header) || !(own.starts_with(body) || body.starts_with(own)))
        throw SyntaxError("the block is indented with both tabs and spaces", peek().offset);
      if (own != body) throw SyntaxError("the indentation matches that of no open block", peek().offset);
      ++position_;
      line(body, node.children);
    }
  }
  --open_blocks_;
  return finish(std::move(node));
}

bool Parser::accept_clause(Indentation header, std::string_view keyword) {
  if (!at(Token::Kind::line) || peek().text != header || peek(1).text != keyword) return false;
  position_ += 2;
  return true;
}

NodePtr Parser::branch(Indentation header) {
  Node node = begin(Kind::branch);
  node.text = take();
  for (bool more = node.text != "else"; more; more = accept_clause(header, "elif")) {
    node.children.push_back(expression());
    node.children.push_back(block(header));
  }
  if (node.text == "else" || accept_clause(header, "else")) node.children.push_back(block(header));
  return finish(std::move(node));
}

NodePtr Parser::loop(Indentation header) {
  Node node = begin(at("for") ? Kind::for_loop : Kind::while_loop);
  ++position_;
  if (node.kind == Kind::for_loop) node.children.push_back(loop_target());
  node.children.push_back(node.kind == Kind::for_loop ? items_or_one() : expression());
  ++open_loops_;
  node.children.push_back(block(header));
  --open_loops_;
  if (accept_clause(header, "else")) node.children.push_back(block(header));
  return finish(std::move(node));
}

bool Parser::has_bracketed_managers() const {
  std::size_t ahead = 0;
  for (int depth = 0; (depth += (peek(ahead).text == "(") - (peek(ahead).text == ")")) > 0;) ++ahead;
  return ahead > 0 && peek(ahead + 1).text == ":";
}

NodePtr Parser::with(Indentation header) {
  Node node = begin(Kind::with);
  ++position_;
  const bool is_bracketed = has_bracketed_managers() && accept("(");
  do {
    Node manager = begin(Kind::manager, expression());
    if (accept("as")) {
      manager.children.push_back(postfixed());
      check_target(*manager.children[1], true);
    }
    node.children.push_back(finish(std::move(manager)));
  } while (is_bracketed ? continues(")") : accept(","));
  node.children.push_back(block(header));
  return finish(std::move(node));
}

NodePtr Parser::simple_statement() {
  if (at("@")) throw SyntaxError("decorators are not supported, since there is no 'def'", peek().offset);
  if (at("%") || at("!"))
    throw SyntaxError("a notebook's '%' and '!' commands are not supported", peek().offset);
  if (at("import") || at("from")) return imports();
  Node node = begin(Kind::block);
  if (at("break") || at("continue")) {
    node.kind = Kind::jump;
    node.text = take();
    if (open_loops_ == 0) throw SyntaxError("'" + node.text + "' is outside a loop", node.offset);
  } else if (accept("assert")) {
    node.kind = Kind::assertion;
    node.children = {expression()};
    if (accept(",")) node.children.push_back(expression());
  } else if (accept("del")) {
    node.kind = Kind::deletion;
    do {
      node.children.push_back(postfixed());
      const Node& deleted = *node.children.back();
      if (deleted.kind != Kind::name && deleted.kind != Kind::subscript)
        throw SyntaxError("only variables and items can be deleted", deleted.offset);
    } while (accept(","));
  } else if (!accept("pass")) {
    return assignment_or_expression();
  }
  return finish(std::move(node));
}

NodePtr Parser::assignment_or_expression() {
  NodePtr first = items_or_one();
  // An annotation, as in `rate: float = 0.1`, means nothing here.
  if (first->kind == Kind::name && accept(":")) {
    expression();
    if (!at("=")) fail("'='");
  }
  const bool is_augmented =
      at(Token::Kind::symbol) && !at(":=") && peek().text.size() > 1 && peek().text.ends_with('=');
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

void Parser::check_target(const Node& target, bool may_unpack) {
  if (may_unpack && (target.kind == Kind::tuple || target.kind == Kind::list)) {
    int stars = 0;
    for (const NodePtr& child : target.children) {
      const bool is_starred = child->kind == Kind::starred;
      if (is_starred && ++stars > 1) throw SyntaxError("only one target can have a '*'", child->offset);
      check_target(is_starred ? *child->children[0] : *child, true);
    }
  } else if (target.kind != Kind::name && target.kind != Kind::attribute && target.kind != Kind::subscript) {
    throw SyntaxError("cannot assign to this", target.offset);
  }
}

std::string Parser::dotted_name() {
  std::string path = name();
  while (accept(".")) path += "." + name();
  return path;
}

NodePtr Parser::target() { return at("*") ? starred_or_expression() : operation(Precedence::bit_or); }

NodePtr Parser::loop_target() {
  NodePtr targets = items_or_one(&Parser::target);
  check_target(*targets, true);
  expect("in");
  return targets;
}

NodePtr Parser::imports() {
  Node all = begin(Kind::block);
  std::string module;
  if (accept("from")) module = dotted_name() + ".";
  expect("import");
  if (at("*")) throw SyntaxError("'import *' is not supported; list the names", peek().offset);
  const bool is_bracketed = !module.empty() && accept("(");
  do {
    Node node{.kind = Kind::import, .offset = all.offset};
    if (!module.empty()) node.names = {name()};
    node.text = module.empty() ? dotted_name() : module + node.names[0];
    if (accept("as")) node.names = {name()};
    all.children.push_back(finish(std::move(node)));
  } while (is_bracketed ? continues(")") : accept(","));
  return finish(std::move(all));
}

}  // namespace kiln::repl
