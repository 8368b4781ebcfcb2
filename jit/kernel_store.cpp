#include "jit/kernel_store.h"

#include <fmt/core.h>

#include <atomic>
#include <cstdio>
#include <stdexcept>

#include "cache/disk_cache.h"
#include "jit/clock.h"
#include "jit/compiler.h"
#include "jit/stored_kernel.h"

namespace kiln::jit {
namespace {

/// Of `StoredKernel`'s fields, and of how a key is made.
constexpr std::uint64_t format_version = 1;

cache::Key key_of(const KernelRequest& request, const Compiler& compiler, const std::string& source) {
  cache::FieldWriter inputs;
  inputs.number(format_version).text(request.target.name).text(compiler.identity).text(request.operation);
  for (const std::string& option : compiler.options) inputs.text(option);
  return cache::hash(inputs.text(source).bytes());
}

/// Profilers show this name. It leaves out the compiler's identity, so that two installations of one compiler
/// give the same bytes.
std::string symbol_of(const KernelRequest& request, const std::string& source) {
  std::string name = request.operation.substr(0, 64);
  for (char& letter : name) {
    const bool plain = (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
                       (letter >= '0' && letter <= '9');
    if (!plain) letter = '_';
  }
  return fmt::format("kiln_{}_{:016x}", name, cache::hash(source).high);
}

void print_line(const std::string& line) { std::fputs(fmt::format("kiln: {}\n", line).c_str(), stderr); }

void store(const Settings& settings, cache::Key key, const StoredKernel& kernel) {
  if (settings.cache_bytes == 0) return;
  const std::string& directory = settings.cache_directory;
  const std::string problem =
      directory.empty() ? "neither HOME nor XDG_CACHE_HOME is set"
                        : cache::DiskCache(directory, settings.cache_bytes).put(key, kernel.encode());
  static std::atomic<bool> warned{false};
  if (problem.empty() || warned.exchange(true)) return;
  print_line(fmt::format(
      "warning: cannot use the kernel cache{}: {}; each run will compile again until KILN_CACHE_DIR names a "
      "private, writable directory",
      directory.empty() ? "" : fmt::format(" '{}'", directory), problem));
}

[[noreturn]] void refuse_to_compile(const KernelRequest& request) {
  throw std::runtime_error(fmt::format(
      "no kernel for {} on {}, and KILN_COMPILE=never; record a run that uses it and rebuild the bundle",
      request.recipe, request.target.name));
}

KernelCode find_or_compile(const KernelRequest& request, const Settings& settings) {
  Compiler compiler;
  try {
    compiler = find_compiler(request.target, settings);
  } catch (const std::runtime_error&) {
    if (!settings.may_compile) refuse_to_compile(request);
    throw;
  }
  const std::string source = request.source();
  const cache::Key key = key_of(request, compiler, source);
  KernelCode code{.bytes = {}, .symbol = symbol_of(request, source), .hash = to_string(key)};

  const std::optional<std::string> entry =
      cache::DiskCache(settings.cache_directory, settings.cache_bytes).get(key);
  if (const std::optional<StoredKernel> kernel = entry ? StoredKernel::decode(*entry) : std::nullopt) {
    code.bytes = kernel->code;
    code.origin = Origin::disk;
    return code;
  }
  if (!settings.may_compile) refuse_to_compile(request);

  const double start = seconds_now();
  code.bytes = compiler.compile(source, code.symbol);
  code.compile_seconds = seconds_now() - start;
  store(settings, key,
        {request.recipe, request.variant, request.target.name, code.symbol, source, code.bytes});
  return code;
}

}  // namespace

KernelCode fetch_kernel(const KernelRequest& request) {
  const Settings current = settings();
  KernelCode code = find_or_compile(request, current);
  if (current.log) {
    const std::string origin = code.origin == Origin::disk
                                   ? "from disk"
                                   : fmt::format("compiled in {:.0f} ms", 1000 * code.compile_seconds);
    print_line(fmt::format("{} [{}] for {}: {}, {}", request.recipe, request.variant, request.target.name,
                           origin, code.hash));
  }
  return code;
}

std::string compile_to_ptx(std::string_view source, std::string_view architecture) {
  const Target target = parse_target(architecture);
  if (target.platform != Platform::cuda) {
    throw std::runtime_error(
        fmt::format("PTX is for a GPU's architecture such as sm_90, got '{}'", architecture));
  }
  const Target virtual_target{Platform::cuda, fmt::format("compute_{}", architecture_number(target))};
  return find_nvrtc(virtual_target, Settings()).compile(std::string(source), "kiln_kernel");
}

}  // namespace kiln::jit
