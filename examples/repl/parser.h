#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "value.h"

namespace kiln::repl {

using NodePtr = std::shared_ptr<const Node>;

/// A piece of a parsed line.
struct Node {
  enum class Kind : std::uint8_t {
    literal,
    name,         // text
    tuple,        // items
    list,         // items
    dict,         // key, value, key, value...
    slice,        // start, stop, step
    starred,      // *child
    keyword,      // text=child
    attribute,    // child.text
    subscript,    // object, index
    call,         // function, arguments...
    unary,        // text child
    binary,       // left text right, `and` and `or` too
    comparison,   // operands, with the operators between them in `names`
    conditional,  // if true, condition, if false
    lambda,       // body, with the parameters in `names`
    assignment,   // targets..., value
    augmented,    // target text= value
    import,       // the module `text`, as `names[0]`
    deletion,     // names
  };

  Kind kind = Kind::literal;
  std::string text{};
  std::vector<NodePtr> children{};
  std::vector<std::string> names{};
  Value literal{};
  std::size_t offset = 0;
  /// Bounded, so that walking a tree cannot overflow the stack.
  int height = 1;
};

/// The statements of one logical line; an expression is a statement too. Throws SyntaxError.
std::vector<NodePtr> parse(std::string_view source);

}  // namespace kiln::repl
