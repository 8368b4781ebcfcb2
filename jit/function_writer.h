#pragma once

#include <set>
#include <string>
#include <string_view>
#include <unordered_map>

#include "jit/expr.h"

namespace kiln::jit {

/// What the functions of one kernel use.
struct Usage {
  bool needs_libm = false;
  /// A KILN_SAME_BITS line (see templates/cpu/libm.h) for each function that has a vector form there.
  std::set<std::string> libm_calls;
  /// A rough count of cycles for one element.
  int cost = 0;
};

/// Writes expressions as the statements of one function, computing each distinct value once.
class FunctionWriter {
 public:
  explicit FunctionWriter(Usage& usage) : usage_(usage) {}

  /// Adds what is needed to compute `expr`, and returns its name.
  std::string value(const Expr& expr);

  /// The whole definition. It returns the values as the fields of a struct.
  std::string finish(std::string_view signature, const Exprs& results);

 private:
  std::string write(const Node& node);

  Usage& usage_;
  std::string body_;
  std::unordered_map<const Node*, std::string> names_by_node_;
  std::unordered_map<std::string, std::string> names_by_text_;
};

}  // namespace kiln::jit
