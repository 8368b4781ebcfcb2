#include "launch/warm/bundle.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>

#include "backends/errors.h"
#include "cache/file.h"
#include "core/errors.h"
#include "jit/bundles.h"
#include "jit/compiler.h"
#include "launch/kernels.h"
#include "launch/warm/catalogue.h"
#include "launch/warm/shapes.h"
#include "launch/warm/side_by_side.h"

namespace kiln {
namespace {

using backend::with_kiln_errors;

struct Job {
  launch::KernelChoice choice;
  jit::Target target;
};

std::vector<Job> plan(const launch::Manifest& manifest, const std::vector<std::string>& target_names) {
  if (target_names.empty()) fail("build_bundle", "expected at least one target, such as host or sm_90");
  std::set<std::string> names;
  for (const std::string& name : target_names) names.insert(name == "host" ? jit::host_target().name : name);
  std::vector<Job> jobs;
  for (const std::string& name : names) {
    const jit::Target target = jit::parse_target(name);
    // So that a compiler that is missing is reported before the other targets' work, not after it.
    jit::find_compiler(target, jit::settings());
    for (const launch::KernelChoice& choice : kernels_for(manifest, target.platform))
      jobs.push_back({choice, target});
  }
  return jobs;
}

/// Compiling a bundle takes minutes, so what would stop it from being written is found first.
void check_output(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
      cache::read_file(path).value_or("").starts_with("# kiln manifest")) {
    fail("build_bundle", "the output '{}' is a manifest; give the bundle another name", path);
  }
  const std::string folder = path.substr(0, path.rfind('/') + 1) + ".";
  if (path.empty() || (access(path.c_str(), F_OK) != 0 && access(folder.c_str(), W_OK) != 0)) {
    fail("build_bundle", "cannot write '{}': {}", path,
         path.empty() ? "the name is empty" : cache::last_error());
  }
}

struct Built {
  cache::Key key;
  std::string bytes;
};

Built build(const Job& job) {
  const jit::Recipe recipe = make_recipe(*job.choice.definition, job.choice.signature);
  const jit::KernelRequest request = request_for(job.choice, recipe, job.target);
  const jit::KernelCode code = jit::build_kernel(request);
  const jit::StoredKernel kernel{request.recipe, request.variant, job.target.name, code.symbol, "",
                                 code.bytes};
  return {jit::KernelBundle::key_of(request.identity, request.variant), kernel.encode()};
}

std::vector<Built> build_all(const std::vector<Job>& jobs, const BundleOptions& options) {
  std::vector<Built> results(jobs.size());
  std::mutex mutex;
  std::int64_t done = 0;
  launch::side_by_side(jobs.size(), options.jobs, [&](std::size_t i) {
    results[i] = build(jobs[i]);
    const std::lock_guard lock(mutex);
    if (options.progress) options.progress(++done, static_cast<std::int64_t>(jobs.size()));
  });
  return results;
}

/// Of the bundles that serve the machine and those of other releases; failing that, of them all.
launch::Manifest manifest_to_preload(const jit::Target& machine) {
  const std::vector<const jit::KernelBundle*> bundles = jit::loaded_bundles();
  if (bundles.empty()) fail("preload", "no bundle is loaded; call load_bundle or set KILN_BUNDLE");
  const bool any_serves = std::any_of(bundles.begin(), bundles.end(), [&](const jit::KernelBundle* bundle) {
    return bundle->serves(machine);
  });
  launch::Manifest manifest;
  for (const jit::KernelBundle* bundle : bundles) {
    if (any_serves && bundle->is_current() && !bundle->serves(machine)) continue;
    manifest.add_text(bundle->contents().manifest, bundle->name());
  }
  return manifest;
}

}  // namespace

void load_bundle(std::string_view path) {
  with_kiln_errors([&] { jit::add_bundle(jit::KernelBundle::read(std::string(path))); });
}

void load_bundle(std::span<const std::byte> bytes) {
  std::string copy(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  with_kiln_errors(
      [&] { jit::add_bundle(std::make_unique<jit::KernelBundle>("(in memory)", std::move(copy))); });
}

std::int64_t preload(Device device) {
  const jit::Target& machine = backend::device_info(device).target;
  const launch::Manifest manifest = with_kiln_errors([&] { return manifest_to_preload(machine); });
  const std::vector<launch::KernelChoice> choices = kernels_for(manifest, machine.platform);
  for (const launch::KernelChoice& choice : choices) {
    launch::load_kernel(*choice.definition, choice.signature, choice.variant, device);
  }
  if (device.is_cuda()) launch::rehearse_shapes(manifest, device);
  return static_cast<std::int64_t>(choices.size());
}

void launch::add_manifest_file(Manifest& manifest, const std::string& path) {
  std::optional<std::string> bytes = cache::read_file(path);
  if (!bytes) fail("build_bundle", "cannot read '{}': {}", path, cache::last_error());
  if (cache::Bundle::looks_like_one(*bytes)) {
    manifest.add_text(jit::KernelBundle(path, std::move(*bytes)).contents().manifest, path);
  } else {
    manifest.add_text(*bytes, path);
  }
}

void launch::write_bundle(const Manifest& manifest, const std::string& path, const BundleOptions& options) {
  check_output(path);
  const std::vector<Built> kernels = build_all(plan(manifest, options.targets), options);
  const std::string text = manifest.text();
  cache::Bundle bundle{jit::release(), text, {}};
  for (const Built& kernel : kernels) bundle.items.push_back({kernel.key, kernel.bytes});
  if (!cache::replace_file(path, bundle.encode()))
    fail("build_bundle", "cannot write '{}': {}", path, cache::last_error());
}

}  // namespace kiln
