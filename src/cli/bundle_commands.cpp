#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <tuple>

#include "cli/commands.h"
#include "jit/bundles.h"
#include "jit/clock.h"
#include "jit/settings.h"
#include "kiln/bundle.h"

namespace kiln::cli {
namespace {

/// One line that is redrawn on a terminal; in a log, a line for each tenth.
void show_progress(std::int64_t done, std::int64_t total) {
  if (isatty(STDERR_FILENO) != 0) {
    fmt::print(stderr, "compiled {} of {} kernels{}", done, total, done == total ? "\n" : "\r");
  } else if (10 * done / total != 10 * (done - 1) / total) {
    fmt::print(stderr, "compiled {} of {} kernels\n", done, total);
  }
}

std::unique_ptr<const jit::KernelBundle> read_current(const std::string& path) {
  std::unique_ptr<const jit::KernelBundle> bundle = jit::KernelBundle::read(path);
  if (bundle->is_current()) return bundle;
  throw std::runtime_error(fmt::format(
      "{0} is from kiln {1} and this is {2}; rebuild it with `kiln-cache build {0} --target TARGETS -o {0}`",
      path, bundle->contents().release, jit::release()));
}

}  // namespace

int build(const BuildArguments& arguments) {
  const double start = jit::seconds_now();
  std::int64_t kernels = 0;
  const auto progress = [&](std::int64_t done, std::int64_t total) {
    kernels = total;
    if (!arguments.quiet) show_progress(done, total);
  };
  build_bundle(arguments.inputs, arguments.output,
               {arguments.targets, arguments.jobs, progress, parse_dtype(arguments.dtype),
                parse_dtype(arguments.weights)});
  if (!arguments.quiet) {
    fmt::print(stderr, "wrote {}: {} kernels in {:.1f} s\n", arguments.output, kernels,
               jit::seconds_now() - start);
  }
  return 0;
}

int list_bundle(const std::string& path) {
  const std::unique_ptr<const jit::KernelBundle> bundle = read_current(path);
  std::vector<jit::StoredKernel> kernels = bundle->kernels();
  std::sort(kernels.begin(), kernels.end(), [](const jit::StoredKernel& a, const jit::StoredKernel& b) {
    return std::tie(a.target, a.recipe, a.variant) < std::tie(b.target, b.recipe, b.variant);
  });
  for (const jit::StoredKernel& kernel : kernels)
    fmt::print("{:<11}  {} [{}]\n", kernel.target, kernel.recipe, kernel.variant);
  return 0;
}

int show_manifest(const std::string& path) {
  fmt::print("{}", jit::KernelBundle::read(path)->contents().manifest);
  return 0;
}

int verify_bundles(const std::vector<std::string>& paths) {
  int status = 0;
  for (const std::string& path : paths) {
    try {
      const std::unique_ptr<const jit::KernelBundle> bundle = read_current(path);
      std::string targets;
      for (const jit::Target& target : bundle->targets())
        targets += (targets.empty() ? "" : ", ") + target.name;
      fmt::print("{}: sound; {} kernels for {}; {}\n", path, bundle->contents().items.size(), targets,
                 jit::format_size(static_cast<double>(bundle->bytes().size())));
    } catch (const std::runtime_error& error) {
      fmt::print(stderr, "kiln-cache: {}\n", error.what());
      status = 1;
    }
  }
  return status;
}

}  // namespace kiln::cli
