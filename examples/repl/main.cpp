#include <unistd.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <iostream>

#include "common/choose_device.h"
#include "session.h"
#include "terminal.h"

namespace kiln::repl {
namespace {

struct Options {
  std::string file;
  std::string device;
  bool json = false;
};

/// In a script a lone carriage return ends a line too, as in Python. JSON has one reply for each newline.
bool read_line(std::istream& input, std::string& line, const Options& options) {
  if (options.json) return static_cast<bool>(std::getline(input, line));
  line.clear();
  char c = 0;
  while (input.get(c) && c != '\n' && c != '\r') line += c;
  if (c == '\r' && input.peek() == '\n') input.ignore();
  return !input.bad() && (!input.fail() || !line.empty());
}

int run_lines(std::istream& input, const Options& options) {
  using Mode = Session::Mode;
  const std::string name = options.file.empty() ? "<stdin>" : options.file;
  Session session(options.json ? Mode::json : options.file.empty() ? Mode::pipe : Mode::file, name);
  for (std::string line; !session.is_over() && read_line(input, line, options);) session.feed(line);
  if (input.bad()) throw std::runtime_error("cannot read " + name + ": " + std::strerror(errno));
  session.finish();
  return session.has_failed() ? 1 : 0;
}

int run(const Options& options) {
  std::ifstream file;
  if (!options.file.empty()) {
    file.open(options.file);
    if (!file) throw std::runtime_error("cannot open " + options.file + ": " + std::strerror(errno));
  }
  examples::choose_device(options.device);
  if (file.is_open()) return run_lines(file, options);
  if (options.json || isatty(STDIN_FILENO) == 0 || isatty(STDOUT_FILENO) == 0)
    return run_lines(std::cin, options);
  run_terminal();
  return 0;
}

}  // namespace
}  // namespace kiln::repl

int main(int argc, char** argv) {
  std::ios::sync_with_stdio(false);
  kiln::repl::Options options;
  CLI::App app("Runs lines of PyTorch-style Python on kiln.", "kiln-repl");
  app.add_option("FILE", options.file, "A script to run; standard input if left out or -");
  app.add_option("--device", options.device, "cpu, cuda, cuda:N or auto; by default KILN_DEVICE, else auto");
  app.add_flag("--json", options.json, "Answer each line with exactly one line of JSON");
  try {
    app.parse(argc, argv);
    if (options.file == "-") options.file.clear();
    return kiln::repl::run(options);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const std::exception& error) {
    std::cerr << "kiln-repl: " << error.what() << '\n';
    return 2;
  }
}
