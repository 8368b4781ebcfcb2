#include "model/expression.h"

#include <algorithm>
#include <charconv>

#include "core/errors.h"
#include "io/input.h"

namespace kiln::model {
namespace {

constexpr int max_expression_depth = 200;
constexpr std::size_t max_expression_bytes = 1 << 16;

/// Python's binary operators, from the loosest to the tightest, each between spaces.
constexpr std::string_view operator_levels[] = {" == != <= >= < > ", " | ",   " ^ ",       " & ",
                                                " << >> ",           " + - ", " * / // % "};

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word_letter(char c) {
  return is_digit(c) || c == '_' || ((c | 32) >= 'a' && (c | 32) <= 'z') || (c & 128) != 0;
}

class ExpressionParser {
 public:
  explicit ExpressionParser(std::string_view text) : text_(text), rest_(text) {
    if (text.size() > max_expression_bytes) refuse("it is longer than 65536 bytes");
    advance();
  }

  Expression whole() {
    Expression result = choice();
    if (!token_.empty()) refuse_token();
    return result;
  }

 private:
  using Kind = Expression::Kind;

  [[noreturn]] void refuse(std::string_view problem) const {
    throw Error(fmt::format("the formula {} cannot be read: {}", io::excerpt(text_), problem));
  }
  [[noreturn]] void refuse_token() const {
    refuse(token_.empty() ? "it ends too soon" : io::excerpt(token_) + " is unexpected");
  }

  std::size_t token_length() const {
    if (rest_[0] == '\'' || rest_[0] == '"') return std::min(rest_.find(rest_[0], 1), rest_.size() - 1) + 1;
    if (is_digit(rest_[0])) {
      double ignored = 0;
      return std::from_chars(rest_.data(), rest_.data() + rest_.size(), ignored).ptr - rest_.data();
    }
    if (is_word_letter(rest_[0]))
      return std::find_if_not(rest_.begin(), rest_.end(), is_word_letter) - rest_.begin();
    for (const std::string_view pair : {"==", "!=", "<=", ">=", "<<", ">>", "//", "**"}) {
      if (rest_.starts_with(pair)) return 2;
    }
    return 1;
  }

  /// Returns the token that it leaves.
  std::string_view advance() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size()));
    const std::string_view next = rest_.substr(0, rest_.empty() ? 0 : token_length());
    rest_.remove_prefix(next.size());
    return std::exchange(token_, next);
  }

  bool take(std::string_view token) {
    if (token_ != token) return false;
    advance();
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) refuse_token();
  }

  Expression joined(Kind kind, std::vector<Expression> operands) const {
    Expression result{.kind = kind, .operands = std::move(operands)};
    for (const Expression& operand : result.operands)
      result.depth = std::max(result.depth, operand.depth + 1);
    if (result.depth > max_expression_depth) refuse("it is nested more than 200 deep");
    return result;
  }

  Expression applied(std::string_view name, std::vector<Expression> operands) const {
    Expression result = joined(Kind::arithmetic, std::move(operands));
    result.arithmetic = find_arithmetic(name);
    if (result.arithmetic == nullptr) refuse("there is no function " + io::excerpt(name));
    return result;
  }

  template <class... Parts>
  static std::vector<Expression> list_of(Parts... parts) {
    std::vector<Expression> list;
    (list.push_back(std::move(parts)), ...);
    return list;
  }

  /// Every recursion passes through here.
  Expression nested(Expression (ExpressionParser::*rule)()) {
    if (++nesting_ > max_expression_depth) refuse("it is nested more than 200 deep");
    Expression result = (this->*rule)();
    --nesting_;
    return result;
  }

  Expression choice() {
    Expression value = any();
    if (!take("if")) return value;
    Expression condition = any();
    expect("else");
    return joined(Kind::choice,
                  list_of(std::move(condition), std::move(value), nested(&ExpressionParser::choice)));
  }

  Expression any() {
    Expression left = all();
    while (take("or")) left = joined(Kind::any, list_of(std::move(left), all()));
    return left;
  }

  Expression all() {
    Expression left = negation();
    while (take("and")) left = joined(Kind::all, list_of(std::move(left), negation()));
    return left;
  }

  Expression negation() {
    return take("not") ? applied("not", list_of(nested(&ExpressionParser::negation))) : comparison();
  }

  bool is_operator_of(std::size_t level) const {
    return !token_.empty() &&
           operator_levels[level].find(" " + std::string(token_) + " ") != std::string_view::npos;
  }

  /// PyTorch writes no chain such as `a < b < c`, so a second comparison is left to be refused.
  Expression comparison() {
    Expression left = binary(1);
    if (!is_operator_of(0)) return left;
    const std::string_view symbol = advance();
    return applied(symbol, list_of(std::move(left), binary(1)));
  }

  Expression binary(std::size_t level) {
    if (level == std::size(operator_levels)) return unary();
    Expression left = binary(level + 1);
    while (is_operator_of(level)) {
      const std::string_view symbol = advance();
      left = applied(symbol, list_of(std::move(left), binary(level + 1)));
    }
    return left;
  }

  Expression unary() {
    if (take("-")) return applied("neg", list_of(nested(&ExpressionParser::unary)));
    if (take("+")) return nested(&ExpressionParser::unary);
    Expression base = atom();
    return take("**") ? applied("**", list_of(std::move(base), nested(&ExpressionParser::unary))) : base;
  }

  Expression number(std::string_view text) const {
    const char* end = text.data() + text.size();
    std::int64_t integer = 0;
    double real = 0;
    if (const auto read = std::from_chars(text.data(), end, integer);
        read.ptr == end && read.ec == std::errc())
      return {.number = integer};
    if (std::from_chars(text.data(), end, real).ptr != end || text.empty())
      refuse(io::excerpt(text) + " is no number");
    return {.number = real};
  }

  /// A string without its quotes, or a number or a name as written.
  std::string key() {
    const std::string_view token = advance();
    const bool is_quoted = token.size() >= 2 && (token[0] == '\'' || token[0] == '"');
    return std::string(is_quoted ? token.substr(1, token.size() - 2) : token);
  }

  Expression atom() {
    if (take("(")) {
      Expression inner = nested(&ExpressionParser::choice);
      expect(")");
      return inner;
    }
    if (token_.empty() || !is_word_letter(token_[0])) refuse_token();
    if (is_digit(token_[0])) return number(advance());
    if (token_ == "True" || token_ == "False") return {.number = advance() == "True"};
    if (token_ == "L") return source();
    std::string name(advance());
    while (take(".")) name.append(".").append(advance());
    if (name == "math.inf") return number("inf");
    if (!take("(")) return {.kind = Kind::variable, .path = {name}};
    if (name == "Symbol" || name == "Float") return sympy_leaf(name);
    std::vector<Expression> operands;
    do {
      operands.push_back(nested(&ExpressionParser::choice));
    } while (take(","));
    expect(")");
    return applied(name, std::move(operands));
  }

  /// The rest of `Symbol('s0', positive=True)` or `Float('0.5', precision=53)`.
  Expression sympy_leaf(std::string_view name) {
    const std::string text = key();
    while (!token_.empty() && token_ != ")") advance();
    expect(")");
    return name == "Float" ? number(text) : Expression{.kind = Kind::variable, .path = {text}};
  }

  Expression source() {
    Expression result{.kind = Kind::variable, .path = {key()}};
    while (token_ == "[" || token_ == ".") {
      const bool is_subscript = advance() == "[";
      result.path.push_back(key());
      if (is_subscript) {
        expect("]");
      } else if (take("(")) {
        expect(")");
        result.path.back() += "()";
      }
    }
    return result;
  }

  std::string_view text_;
  std::string_view rest_;
  std::string_view token_;
  int nesting_ = 0;
};

}  // namespace

Expression parse_expression(std::string_view text) { return ExpressionParser(text).whole(); }

void for_each_variable(Expression& expression, const std::function<void(Expression&)>& visit) {
  if (expression.kind == Expression::Kind::variable) visit(expression);
  for (Expression& operand : expression.operands) for_each_variable(operand, visit);
}

Value evaluate(const Expression& expression, const std::function<Value(int)>& lookup) {
  const std::vector<Expression>& operands = expression.operands;
  const auto holds = [&](const Expression& condition) { return evaluate(condition, lookup).real() != 0; };
  switch (expression.kind) {
    case Expression::Kind::number:
      return expression.number;
    case Expression::Kind::variable:
      return lookup(expression.variable);
    case Expression::Kind::all:
      return std::all_of(operands.begin(), operands.end(), holds);
    case Expression::Kind::any:
      return std::any_of(operands.begin(), operands.end(), holds);
    case Expression::Kind::choice:
      return evaluate(operands[holds(operands[0]) ? 1 : 2], lookup);
    case Expression::Kind::arithmetic:
      break;
  }
  std::vector<Value> values;
  values.reserve(operands.size());
  for (const Expression& operand : operands) values.push_back(evaluate(operand, lookup));
  return calculate(*expression.arithmetic, values);
}

std::string to_string(const Expression& expression) {
  if (expression.kind == Expression::Kind::number) return table::to_string(expression.number);
  if (expression.kind == Expression::Kind::variable) return expression.path.back();
  if (expression.kind != Expression::Kind::arithmetic) return "?";
  const std::string_view names = expression.arithmetic->names;
  const std::string name(names.substr(1, names.find(' ', 1) - 1));
  if (name == "pos") return to_string(expression.operands[0]);
  const bool is_infix = !is_word_letter(name[0]);
  std::string text;
  for (const Expression& operand : expression.operands) {
    if (!text.empty()) text += !is_infix ? ", " : (name == "+" ? " + " : name);
    const std::string part = to_string(operand);
    text += is_infix && name != "+" && operand.operands.size() > 1 ? "(" + part + ")" : part;
  }
  if (is_infix) return text;
  return name == "neg" ? "-" + text : name + "(" + text + ")";
}

}  // namespace kiln::model
