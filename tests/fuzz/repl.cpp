// A libFuzzer target for the REPL's parser. After `scripts/run repl`, from the project's root:
//
//   clang++ -std=c++20 -O1 -g -fsanitize=fuzzer,address,undefined -Isrc/include -Iexamples/repl
//     tests/repl/fuzz_parser.cpp examples/repl/{errors,lexer,parser,repr,value}.cpp
//     -Lbuild -Wl,-rpath,build -lkiln -lfmt -o build/fuzz-parser
//   build/fuzz-parser -max_total_time=60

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
