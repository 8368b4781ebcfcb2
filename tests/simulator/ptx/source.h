#pragma once

#include <array>
#include <map>
#include <string>

#include "ptx/tokens.h"

namespace sim {

/// PTX's state spaces. `parameter` is a kernel's; the arguments of a call live in local memory.
enum class Space : uint8_t { generic, global, constant, shared, local, parameter };

/// A declaration of memory, such as ".shared .align 4 .b8 tile[256]".
struct Variable {
  std::string_view name;
  Space space = Space::generic;
  size_t size = 0;  ///< 0 for dynamic shared memory
  size_t alignment = 1;
  std::vector<std::byte> initial;
  std::map<size_t, std::pair<std::string_view, int64_t>>
      pointers;          ///< by offset: a variable, and a distance into it
  uint64_t address = 0;  ///< where the driver has placed a global or constant variable
};

struct Function {
  std::string_view name;
  bool is_kernel = false;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  int64_t max_threads = 1024;
  std::array<int64_t, 3> required_block{};
  std::span<const Token> body;
};

/// The declarations of a PTX module. Everything in it points into `text`, so it does not move.
struct Source {
  explicit Source(std::string ptx);
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;

  std::string text;
  std::vector<Token> tokens;
  int version = 0;       ///< 90 for PTX 9.0
  int architecture = 0;  ///< 90 for sm_90
  std::map<std::string_view, Variable> variables;
  std::map<std::string_view, Function> functions;
};

/// The space with a name such as "shared", if there is one.
std::optional<Space> space_named(std::string_view name);

/// Reads a declaration, from its space to the end of its initialiser.
Variable parse_variable(Cursor& cursor);

}  // namespace sim
