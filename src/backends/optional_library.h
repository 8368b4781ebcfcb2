#pragma once

#include <optional>

#include "jit/nvidia_library.h"

namespace kiln::backend {

/// A library that kiln can do without. The environment variable may name its file, or be "none"; when it is
/// unset, `search` looks for the library and throws `std::runtime_error` if there is none. Only a file that
/// was named and cannot be opened is an error.
std::optional<jit::SharedLibrary> open_optional_library(const char* variable, jit::SharedLibrary (*search)());

}  // namespace kiln::backend
