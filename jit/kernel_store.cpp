#include "jit/kernel_store.h"

#include <fmt/core.h>

#include <atomic>
#include <cstdio>
#include <stdexcept>

#include "cache/disk_cache.h"
#include "jit/bundles.h"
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

/// Profilers show this name, and a bundle's kernel is current only if it has it. It leaves out the compiler's
/// identity, so that two installations of one compiler give the same bytes.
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

std::string rebuild_command(const KernelBundle& bundle, const Target& machine) {
  std::string targets = machine.name;
  for (const Target& target : bundle.targets()) {
    if (target.name != machine.name) targets += "," + target.name;
  }
  const std::string file = bundle.name().starts_with('(') ? "FILE" : bundle.name();
  return fmt::format("rebuild it with `kiln-cache build {0} --target {1} -o {0}`", file, targets);
}

/// Why the bundles did not serve, and the cure.
std::string bundle_advice(const KernelRequest& request, const std::vector<const KernelBundle*>& bundles) {
  const Target& machine = request.target;
  bool any_serves = false;
  for (const KernelBundle* bundle : bundles) {
    any_serves = any_serves || bundle->serves(machine);
    if (!bundle->is_current()) {
      return fmt::format("{} is from kiln {} and this is {}: {}", bundle->name(), bundle->contents().release,
                         release(), rebuild_command(*bundle, machine));
    }
    if (bundle->find(request.identity, request.variant, machine) ||
        bundle->find(request.identity, "general", machine)) {
      return fmt::format("{} is from another build of kiln: {}", bundle->name(),
                         rebuild_command(*bundle, machine));
    }
  }
  if (bundles.empty())
    return "record a run with KILN_RECORD, make a bundle with `kiln-cache build`, and set KILN_BUNDLE";
  if (any_serves) return "record a run that uses it and rebuild the bundle";
  return fmt::format("{} has no code for this target: {}", bundles[0]->name(),
                     rebuild_command(*bundles[0], machine));
}

[[noreturn]] void refuse(const KernelRequest& request, std::string_view obstacle) {
  const std::vector<const KernelBundle*> bundles = loaded_bundles();
  std::string places;
  for (const KernelBundle* bundle : bundles) places += (places.empty() ? " in " : " or ") + bundle->name();
  throw std::runtime_error(fmt::format("no kernel for {} on {}{}, and {}; {}", request.recipe,
                                       request.target.name, places, obstacle,
                                       bundle_advice(request, bundles)));
}

Compiler compiler_for(const KernelRequest& request, const Settings& settings) {
  try {
    return find_compiler(request.target, settings);
  } catch (const std::runtime_error& error) {
    if (!settings.may_compile) refuse(request, "KILN_COMPILE=never");
    if (!loaded_bundles().empty()) refuse(request, fmt::format("it cannot be compiled ({})", error.what()));
    throw;
  }
}

void log(const KernelRequest& request, const KernelCode& code, std::string_view origin) {
  print_line(fmt::format("{} [{}] for {}: {}, {}", request.recipe, request.variant, request.target.name,
                         origin, code.hash));
}

std::optional<KernelCode> find_in_bundles(const KernelRequest& request, bool logs) {
  for (const KernelBundle* bundle : loaded_bundles()) {
    const std::optional<StoredKernel> kernel =
        bundle->find(request.identity, request.variant, request.target);
    if (!kernel || kernel->symbol != symbol_of(request, request.source())) continue;
    KernelCode code{.bytes = std::string(kernel->code),
                    .symbol = std::string(kernel->symbol),
                    .hash = to_string(cache::hash(kernel->code)),
                    .origin = Origin::bundle};
    if (logs) log(request, code, "from " + bundle->name());
    return code;
  }
  return std::nullopt;
}

KernelCode find_or_compile(const KernelRequest& request, const Compiler& compiler, const Settings& settings) {
  const std::string source = request.source();
  const cache::Key key = key_of(request, compiler, source);
  KernelCode code{.bytes = {}, .symbol = symbol_of(request, source), .hash = to_string(key)};

  const std::optional<std::string> entry =
      cache::DiskCache(settings.cache_directory, settings.cache_bytes).get(key);
  if (const std::optional<StoredKernel> kernel = entry ? StoredKernel::decode(*entry) : std::nullopt) {
    code.bytes = kernel->code;
    code.origin = Origin::disk;
    if (settings.log) log(request, code, "from disk");
    return code;
  }
  if (!settings.may_compile) refuse(request, "KILN_COMPILE=never");

  const double start = seconds_now();
  code.bytes = compiler.compile(source, code.symbol);
  code.compile_seconds = seconds_now() - start;
  if (settings.log) log(request, code, fmt::format("compiled in {:.0f} ms", 1000 * code.compile_seconds));
  store(settings, key,
        {request.recipe, request.variant, request.target.name, code.symbol, source, code.bytes});
  return code;
}

}  // namespace

KernelCode fetch_kernel(const KernelRequest& request) {
  const Settings current = settings();
  if (std::optional<KernelCode> code = find_in_bundles(request, current.log)) return std::move(*code);
  return find_or_compile(request, compiler_for(request, current), current);
}

bool is_bundled(const KernelRequest& request) { return find_in_bundles(request, false).has_value(); }

KernelCode build_kernel(const KernelRequest& request) {
  Settings current = settings();
  current.may_compile = true;
  return find_or_compile(request, find_compiler(request.target, current), current);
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
