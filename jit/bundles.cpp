#include "jit/bundles.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <stdexcept>

#include "cache/file.h"
#include "jit/fork_safe_mutex.h"
#include "jit/settings.h"

namespace kiln::jit {
namespace {

std::vector<std::unique_ptr<const KernelBundle>>& bundles() {
  static auto* const list = new std::vector<std::unique_ptr<const KernelBundle>>;
  return *list;
}

/// A bad entry is an error each time, until it is mended.
void load_from_environment() {
  static std::atomic<bool> done{false};
  if (done) return;
  for (const std::string& path : split(variable("KILN_BUNDLE"), ':')) {
    try {
      add_bundle(KernelBundle::read(path));
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(fmt::format("KILN_BUNDLE: {}", error.what()));
    }
  }
  done = true;
}

/// A later architecture is better, and of one architecture a cubin is better than PTX.
int merit(const Target& target) {
  return architecture_number(target) + (target.name.starts_with("sm_") ? 1000 : 0);
}

}  // namespace

std::string_view release() { return KILN_VERSION; }

KernelBundle::KernelBundle(std::string name, std::string bytes)
    : name_(std::move(name)), bytes_(std::move(bytes)) {
  try {
    contents_ = cache::Bundle::decode(bytes_);
    // Another release may encode its kernels, and name its targets, in another way.
    if (!is_current()) contents_.items.clear();
    for (const StoredKernel& kernel : kernels()) {
      const auto is_same = [&](const Target& target) { return target.name == kernel.target; };
      if (std::none_of(targets_.begin(), targets_.end(), is_same))
        targets_.push_back(parse_target(kernel.target));
    }
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(
        fmt::format("cannot use the bundle {}: {}; copy it again, or make it with `kiln-cache build`", name_,
                    error.what()));
  }
  std::sort(targets_.begin(), targets_.end(),
            [](const Target& a, const Target& b) { return a.name < b.name; });
}

std::unique_ptr<const KernelBundle> KernelBundle::read(const std::string& path) {
  std::optional<std::string> bytes = cache::read_file(path);
  if (!bytes) {
    throw std::runtime_error(
        fmt::format("cannot read the bundle '{}': {}; check the path, or make it with `kiln-cache build`",
                    path, cache::last_error()));
  }
  return std::make_unique<KernelBundle>(path, std::move(*bytes));
}

std::vector<StoredKernel> KernelBundle::kernels() const {
  std::vector<StoredKernel> kernels;
  for (const cache::Bundle::Item& item : contents_.items) {
    const std::optional<StoredKernel> kernel = StoredKernel::decode(item.bytes);
    if (!kernel) throw std::runtime_error("it is damaged: a kernel is malformed");
    kernels.push_back(*kernel);
  }
  return kernels;
}

bool KernelBundle::serves(const Target& machine) const {
  return std::any_of(targets_.begin(), targets_.end(),
                     [&](const Target& target) { return runs_on(target, machine); });
}

std::optional<StoredKernel> KernelBundle::find(std::string_view identity, std::string_view variant,
                                               const Target& machine) const {
  std::optional<StoredKernel> best;
  int best_merit = -1;
  for (const cache::Bundle::Item& item : contents_.find(key_of(identity, variant))) {
    const std::optional<StoredKernel> kernel = StoredKernel::decode(item.bytes);
    if (!kernel) continue;
    const Target target = parse_target(kernel->target);
    if (!runs_on(target, machine) || merit(target) <= best_merit) continue;
    best = kernel;
    best_merit = merit(target);
  }
  return best;
}

cache::Key KernelBundle::key_of(std::string_view identity, std::string_view variant) {
  return cache::hash(cache::FieldWriter().text(identity).text(variant).bytes());
}

void add_bundle(std::unique_ptr<const KernelBundle> bundle) {
  const std::lock_guard lock(fork_safe_mutex<KernelBundle>());
  const auto is_same = [&](const auto& loaded) { return loaded->bytes() == bundle->bytes(); };
  if (std::none_of(bundles().begin(), bundles().end(), is_same)) bundles().push_back(std::move(bundle));
}

std::vector<const KernelBundle*> loaded_bundles() {
  load_from_environment();
  const std::lock_guard lock(fork_safe_mutex<KernelBundle>());
  std::vector<const KernelBundle*> list;
  for (const auto& bundle : bundles()) list.push_back(bundle.get());
  return list;
}

}  // namespace kiln::jit
