#include <cstdint>
#include <cstdlib>

#include "errors.h"
#include "parser.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    kiln::repl::parse({reinterpret_cast<const char*>(data), size});
  } catch (const kiln::repl::SyntaxError& error) {
    // The caret has to be inside the line. Any other exception is a finding too.
    if (error.offset() > size) std::abort();
  }
  return 0;
}
