#include "jit/compiler.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <stdexcept>

namespace kiln::jit {

std::string file_identity(const std::string& path) {
  struct stat status {};
  stat(path.c_str(), &status);
  return fmt::format("{} {} {}.{}", path, status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

void throw_compile_error(std::string_view summary, std::string_view log, std::string_view source) {
  constexpr std::size_t longest_log = 16384;
  std::string message = fmt::format("{}:\n{}\nThe source was:\n", summary, log.substr(0, longest_log));
  for (int number = 1; !source.empty(); ++number) {
    const std::string_view line = source.substr(0, source.find('\n'));
    message += fmt::format("{:5} | {}\n", number, line);
    source.remove_prefix(std::min(source.size(), line.size() + 1));
  }
  throw std::runtime_error(message);
}

}  // namespace kiln::jit
