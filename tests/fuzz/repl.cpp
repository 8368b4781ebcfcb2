#include <cstdint>
#include <cstdlib>
#include <sstream>
#include <string>

#include "errors.h"
#include "logical_line.h"
#include "parser.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using kiln::repl::LogicalLine;
  const std::string source(reinterpret_cast<const char*>(data), size);
  std::istringstream lines(source);
  LogicalLine joined;
  for (std::string line; std::getline(lines, line);) {
    joined.add(line, LogicalLine::Dots::prompt_at_margin);
    if (joined.is_complete()) joined = {};
  }
  // Nothing is run, since a loop need not end.
  try {
    kiln::repl::parse(source);
  } catch (const kiln::repl::SyntaxError& error) {
    // The caret has to be inside the source. Any other exception is a finding too.
    if (error.offset() > size) std::abort();
  }
  return 0;
}
