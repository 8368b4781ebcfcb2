#pragma once

// Which entries a sweep visits. docs/testing.md describes the environment variables that choose them.

#include <functional>
#include <sstream>

#include "table/sample.h"

namespace kiln::test {

/// A sweep that compiles many kernels visits only one entry in so many by default.
struct Share {
  int on_cpu = 1;
  int on_cuda = 1;
};

/// Calls `check` for each chosen entry. What it returns or throws is that entry's failure.
void sweep(Share share, const std::function<std::string(const Sample&)>& check);

template <class... Parts>
std::string words(const Parts&... parts) {
  std::ostringstream out;
  out.precision(9);
  (out << ... << parts);
  return out.str();
}

}  // namespace kiln::test
