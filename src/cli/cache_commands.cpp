#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "cache/disk_cache.h"
#include "cli/commands.h"
#include "jit/settings.h"
#include "jit/stored_kernel.h"

namespace kiln::cli {
namespace {

using cache::DiskCache;

DiskCache open_cache() {
  const jit::Settings settings = jit::settings();
  if (settings.cache_directory.empty()) {
    throw std::runtime_error("there is no cache: set KILN_CACHE_DIR, XDG_CACHE_HOME or HOME");
  }
  DiskCache disk(settings.cache_directory, settings.cache_bytes);
  if (const std::string problem = disk.distrust(); !problem.empty()) {
    throw std::runtime_error(
        fmt::format("cannot use the cache '{}': {}; set KILN_CACHE_DIR to a private directory",
                    settings.cache_directory, problem));
  }
  return disk;
}

/// Empty when the entry is damaged, which `StoredKernel::decode` then refuses.
std::string payload_of(const DiskCache& disk, cache::Key key) { return disk.peek(key).value_or(""); }

bool is_sound(const DiskCache& disk, cache::Key key) { return disk.peek(key).has_value(); }

}  // namespace

int list_cache() {
  const DiskCache disk = open_cache();
  std::vector<DiskCache::Entry> entries = disk.entries();
  std::reverse(entries.begin(), entries.end());
  for (const DiskCache::Entry& entry : entries) {
    const std::string payload = payload_of(disk, entry.key);
    if (const std::optional<jit::StoredKernel> kernel = jit::StoredKernel::decode(payload)) {
      fmt::print("{}  {:<11}  {} [{}]\n", to_string(entry.key), kernel->target, kernel->recipe,
                 kernel->variant);
    } else {
      fmt::print("{}  damaged\n", to_string(entry.key));
    }
  }
  return 0;
}

int show(const std::string& hash) {
  const DiskCache disk = open_cache();
  std::vector<DiskCache::Entry> matches = disk.entries();
  std::erase_if(matches,
                [&](const DiskCache::Entry& entry) { return !to_string(entry.key).starts_with(hash); });
  if (matches.empty()) {
    throw std::runtime_error(fmt::format("no kernel's hash starts with '{}'; see `kiln-cache list`", hash));
  }
  if (matches.size() > 1) {
    throw std::runtime_error(
        fmt::format("{} kernels' hashes start with '{}'; give more digits", matches.size(), hash));
  }
  const std::string payload = payload_of(disk, matches[0].key);
  const std::optional<jit::StoredKernel> kernel = jit::StoredKernel::decode(payload);
  if (!kernel)
    throw std::runtime_error(fmt::format("the entry {} is damaged; `kiln-cache prune` removes it", hash));
  fmt::print("{}", kernel->source);
  return 0;
}

int verify_cache() {
  const DiskCache disk = open_cache();
  const std::vector<DiskCache::Entry> entries = disk.entries();
  int damaged = 0;
  for (const DiskCache::Entry& entry : entries) {
    if (is_sound(disk, entry.key)) continue;
    fmt::print("{}  damaged\n", to_string(entry.key));
    ++damaged;
  }
  fmt::print("{} entries, {} damaged{}\n", entries.size(), damaged,
             damaged > 0 ? "; they are never loaded, and `kiln-cache prune` removes them" : "");
  return damaged > 0 ? 1 : 0;
}

int prune(const std::string& size) {
  const std::optional<std::int64_t> bound =
      size.empty() ? jit::settings().cache_bytes : jit::parse_size(size);
  if (!bound)
    throw std::runtime_error(fmt::format("prune: expected a size such as 200K, 500M or 1G, got '{}'", size));
  const DiskCache disk = open_cache();
  std::vector<DiskCache::Entry> removed;
  for (const DiskCache::Entry& entry : disk.entries()) {
    if (*bound > 0 && !is_sound(disk, entry.key) && disk.remove(entry.key)) removed.push_back(entry);
  }
  for (const DiskCache::Entry& entry : disk.prune(*bound)) removed.push_back(entry);
  fmt::print("removed {} entries, {}\n", removed.size(),
             jit::format_size(static_cast<double>(total_bytes(removed))));

  const std::int64_t left = total_bytes(disk.entries());
  if (left <= *bound) return 0;
  throw std::runtime_error(fmt::format("{} could not be removed; check that the cache is writable",
                                       jit::format_size(static_cast<double>(left))));
}

}  // namespace kiln::cli
