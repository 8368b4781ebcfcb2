// The host's C++ compiler, which makes each CPU kernel a small shared object.

#include <elf.h>
#include <fmt/core.h>
#include <gnu/libc-version.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <stdexcept>

#include "cache/file.h"
#include "jit/compiler.h"
#include "jit/process.h"

namespace kiln::jit {
namespace {

using cache::real_path;

constexpr std::string_view libmvec_option = "-DKILN_LIBMVEC";

bool is_program(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && access(path.c_str(), X_OK) == 0;
}

std::string real_name(const std::string& path) {
  const std::string resolved = real_path(path);
  return resolved.substr(resolved.rfind('/') + 1);
}

/// Empty if there is none.
std::string find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return is_program(name) ? name : "";
  const char* folders = secure_getenv("PATH");
  for (const std::string& folder :
       split(folders != nullptr ? folders : "/usr/local/bin:/usr/bin:/bin", ':')) {
    std::string path = fmt::format("{}/{}", folder, name);
    // A link to ccache would hide which compiler this is, and when it is upgraded.
    if (is_program(path) && !real_name(path).ends_with("ccache")) return path;
  }
  return {};
}

std::string choose_compiler(const Settings& settings) {
  if (!settings.host_compiler.empty()) {
    std::string path = find_program(settings.host_compiler);
    if (!path.empty()) return path;
    throw std::runtime_error(fmt::format(
        "KILN_CXX is '{}', which is not a program; set it to a C++ compiler's name or path, with no options",
        settings.host_compiler));
  }
  for (const char* name : {"c++", "g++", "clang++"}) {
    if (std::string path = find_program(name); !path.empty()) return path;
  }
  throw std::runtime_error(
      "no C++ compiler: none of c++, g++ and clang++ is on the PATH; install g++, or set KILN_CXX to a "
      "compiler or KILN_BUNDLE to a bundle");
}

void add(std::vector<std::string>& options, std::string_view words) {
  for (std::string& word : split(words, ' ')) options.push_back(std::move(word));
}

std::vector<std::string> options_for(const std::string& program, const Target& target) {
  const std::string name = real_name(program);
  const bool is_gcc = name.find("clang") == std::string::npos &&
                      (name.find("g++") != std::string::npos || name.find("gcc") != std::string::npos);
  const bool is_x86 = target.name.starts_with("x86-64");

  std::vector<std::string> options;
  add(options,
      "-std=c++17 -O2 -ftree-vectorize -fPIC -shared -w -pipe -fno-math-errno -fno-trapping-math "
      "-ffp-contract=off -fwrapv -fno-exceptions -fno-rtti -fvisibility=hidden -fno-stack-protector "
      "-fno-asynchronous-unwind-tables");
  if (is_x86) options.push_back("-march=" + target.name);
  if (target.name == "x86-64-v4") add(options, "-mprefer-vector-width=512");
  if (is_gcc)
    add(options,
        "-fpeel-loops -fvect-cost-model=dynamic --param vect-epilogues-nomask=0 -fno-use-linker-plugin");
  if (is_gcc && is_x86 && strverscmp(gnu_get_libc_version(), "2.35") >= 0) add(options, libmvec_option);

  // Reading libstdc++'s symbols would take longer than compiling. The layout options leave two mappings
  // for each kernel instead of five.
  add(options, "-x c++ - -nostdlib -s -Wl,-z,norelro,--build-id=none,--as-needed");
  // gold links these in a fraction of GNU ld's time, and keeps code with data unasked.
  const bool has_gold = is_program(program.substr(0, program.rfind('/')) + "/ld.gold");
  add(options, has_gold ? "-fuse-ld=gold" : "-Wl,-z,noseparate-code");
  // Without a name of its own, a library can carry its temporary path, and no two builds would be the same.
  add(options, "-Wl,-soname,kiln-kernel");
  // glibc's libm.so is a script that brings libmvec with it.
  add(options, "-lm -lc -lgcc");
  return options;
}

/// The linker puts the section headers last, so a file that was cut short lacks them.
bool is_whole_library(std::string_view bytes) {
  Elf64_Ehdr header{};
  if (bytes.size() < sizeof header || !bytes.starts_with(ELFMAG)) return false;
  std::memcpy(&header, bytes.data(), sizeof header);
  return header.e_type == ET_DYN &&
         header.e_shoff + std::uint64_t{header.e_shnum} * header.e_shentsize <= bytes.size();
}

std::string compile(std::vector<std::string> command, const Settings& settings, const std::string& source,
                    const std::string& symbol) {
  using Ending = ProcessResult::Ending;
  const Workspace workspace(source, settings.cache_directory);
  const std::string output = workspace.path("kernel.so");
  command.push_back("-DKILN_KERNEL=__attribute__((visibility(\"default\"))) " + symbol);
  command.insert(command.end(), {"-o", output});
  // g++ would move a call whose result is only sometimes chosen under a branch, where it has no vector form.
  const bool has_libmvec = std::find(command.begin(), command.end(), libmvec_option) != command.end();
  const auto has = [&](std::string_view text) { return source.find(text) != std::string::npos; };
  if (has_libmvec && (has("\nKILN_SAME_BITS_") || has("\nKILN_VECTOR_WORD")))
    add(command, "-fno-tree-sink -fno-thread-jumps");
  // Outside the loop, an index's check no longer keeps a row from moving in vectors.
  const bool is_gcc = std::find(command.begin(), command.end(), "-fpeel-loops") != command.end();
  if (is_gcc && has("\n#define KILN_SHARES_BRANCHES")) add(command, "-funswitch-loops");

  const ProcessResult result = run_process(command, workspace, settings.compile_timeout_seconds);
  if (result.ending == Ending::timeout) {
    throw std::runtime_error(fmt::format(
        "the compiler '{}' was stopped after {} s; set KILN_CXX to another, or raise KILN_COMPILE_TIMEOUT",
        command[0], settings.compile_timeout_seconds));
  }
  std::string code = cache::read_file(output).value_or("");
  if (result.ending != Ending::failure && is_whole_library(code)) return code;
  throw_compile_error(fmt::format("the compiler '{}' failed (KILN_CXX chooses another)", command[0]),
                      result.log.empty() ? "it wrote no shared library" : result.log, source);
}

}  // namespace

Compiler find_host_compiler(const Target& target, const Settings& settings) {
  const std::string program = choose_compiler(settings);
  const std::string resolved = real_path(program);
  const std::vector<std::string> options = options_for(program, target);
  std::vector<std::string> command{program};
  command.insert(command.end(), options.begin(), options.end());
  return {.description = resolved == program ? program : fmt::format("{} ({})", program, resolved),
          // Kernels name versions of glibc's symbols, and machines may share a home directory.
          .identity = fmt::format("{} glibc {}", file_identity(resolved), gnu_get_libc_version()),
          .options = options,
          .compile = [command, settings](const std::string& source, const std::string& symbol) {
            return compile(command, settings, source, symbol);
          }};
}

}  // namespace kiln::jit
