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

/// A piece of parsed source.
struct Node {
  enum class Kind : std::uint8_t {
    literal,        // `text` is "triple" for a string in triple quotes
    name,           // text
    tuple,          // items
    list,           // items
    dict,           // key, value, key, value...; or a `keyword` for each `**`, and its dict
    slice,          // start, stop, step
    starred,        // *child
    keyword,        // text=child, or **child
    attribute,      // child.text
    subscript,      // object, index
    call,           // function, arguments..., with the keywords in `names`
    unary,          // text child
    binary,         // left text right, `and` and `or` too
    comparison,     // operands, with the operators between them in `names`
    conditional,    // if true, condition, if false
    lambda,         // body, defaults..., with the parameters in `names`
    joined,         // the parts of an f-string
    field,          // value and format, with the conversion in `text`
    comprehension,  // item, clauses..., with "list", "dict" or "generator" in `text`
    clause,         // target, iterable, conditions...
    // Statements.
    block,       // statements
    assignment,  // targets..., value
    augmented,   // target text= value
    import,      // the module `text`, as `names[0]`
    deletion,    // targets
    assertion,   // condition, perhaps a message
    jump,        // `break` or `continue`, in `text`
    branch,      // condition, block, condition, block..., perhaps the block of `else`; `text` is the first
                 // keyword
    for_loop,    // target, iterable, block, perhaps the block of `else`
    while_loop,  // condition, block, perhaps the block of `else`
    with,        // managers..., block
    manager,     // value, perhaps the target of `as`
  };

  Kind kind = Kind::literal;
  std::string text{};
  std::vector<NodePtr> children{};
  std::vector<std::string> names{};
  Value literal{};
  std::size_t offset = 0;
  /// Bounded, so that walking a tree cannot overflow the stack.
  int height = 1;

  /// Of a branch or a loop.
  bool has_else() const { return children.size() % 2 == (kind == Kind::for_loop ? 0 : 1); }
};

/// The statements from `start` on; an expression is a statement too. Those outside any block may have any
/// indentation, and may start with the `elif` or `else` of a statement that has run. Throws SyntaxError.
std::vector<NodePtr> parse(std::string_view source, std::size_t start = 0);

}  // namespace kiln::repl
