#pragma once

#include <cstdint>
#include <stdexcept>

#include "kiln/error.h"

namespace kiln::backend {

/// Throws the error that a kernel wrote to a stream's fault word.
[[noreturn]] void throw_fault(std::uint32_t word);

/// Calls into jit/, which knows no `kiln::Error`.
template <class Action>
decltype(auto) with_kiln_errors(const Action& action) {
  try {
    return action();
  } catch (const Error&) {
    throw;
  } catch (const std::runtime_error& error) {
    throw Error(error.what());
  }
}

}  // namespace kiln::backend
