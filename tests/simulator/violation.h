#pragma once

#include <cuda.h>
#include <fmt/core.h>

#include <stdexcept>
#include <string>

namespace sim {

/// A broken rule: the code that the driver answers with, and what went wrong in words.
struct Violation : std::runtime_error {
  Violation(CUresult result, const std::string& text) : std::runtime_error(text), code(result) {}
  CUresult code;
};

template <class... Args>
[[noreturn]] void refuse(CUresult code, fmt::string_view text, const Args&... args) {
  throw Violation(code, fmt::vformat(text, fmt::make_format_args(args...)));
}

template <class... Args>
[[noreturn]] void bad_ptx(fmt::string_view text, const Args&... args) {
  refuse(CUDA_ERROR_INVALID_PTX, text, args...);
}

}  // namespace sim
