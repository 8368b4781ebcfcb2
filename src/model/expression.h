#pragma once

// The two kinds of formula that a file holds as text: guards, in Python, and sizes, as SymPy prints them.
// Both are parsed, and neither is ever run as code.

#include <functional>
#include <string>
#include <vector>

#include "model/arithmetic.h"

namespace kiln::model {

struct Expression {
  enum class Kind : std::uint8_t { number, variable, arithmetic, all, any, choice };

  Kind kind = Kind::number;
  Value number{};
  /// A symbol's name, or the steps of `L['x'].size()[0]`: "L", "x", "size()", "0".
  std::vector<std::string> path{};
  const Arithmetic* arithmetic = nullptr;
  std::vector<Expression> operands{};
  int depth = 0;
  /// For whoever evaluates it: which variable this is.
  int variable = -1;
};

/// Throws if the text is not a formula of numbers, or is nested more than 200 deep.
Expression parse_expression(std::string_view text);

/// Calls `visit` with each variable in it.
void for_each_variable(Expression& expression, const std::function<void(Expression&)>& visit);

Value evaluate(const Expression& expression, const std::function<Value(int variable)>& lookup);

/// As Python would write a size: "2*s17 + 1".
std::string to_string(const Expression& expression);

}  // namespace kiln::model
