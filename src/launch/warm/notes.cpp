#include "launch/warm/notes.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <unordered_set>

#include "cache/file.h"
#include "jit/fork_safe_mutex.h"
#include "jit/settings.h"
#include "kiln/bundle.h"
#include "kiln/error.h"
#include "launch/warm/catalogue.h"

namespace kiln::launch {

constinit std::atomic<bool> may_be_noting{true};

namespace {

using cache::File;

constexpr std::size_t max_hints = 1024;

struct Use {
  const Definition* definition;
  Signature signature;
  jit::Variant variant;

  friend bool operator==(const Use&, const Use&) = default;
};

struct HashUse {
  std::size_t operator()(const Use& use) const {
    return reinterpret_cast<std::uintptr_t>(use.definition) + 31 * use.signature.hash() +
           use.variant.accesses;
  }
};

struct Notebook {
  /// Unset until the environment has been read.
  std::optional<std::string> path;
  std::unordered_set<Use, HashUse> written{};
  /// Each with its dtype.
  std::unordered_set<std::string> hints{};
};

Notebook& notebook() {
  static auto* const instance = new Notebook;
  return *instance;
}

[[noreturn]] void fail_to_write(const std::string& path) {
  throw Error(fmt::format("KILN_RECORD: cannot write '{}': {}; name a writable file, or unset it", path,
                          cache::last_error()));
}

File open_manifest(const std::string& path) {
  File file(open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!file) fail_to_write(path);
  return file;
}

Manifest read_manifest(const File& file, const std::string& path) {
  const std::optional<std::string> text = file.read_all();
  if (!text) fail_to_write(path);
  Manifest manifest;
  try {
    manifest.add_text(*text, path);
  } catch (const Error& error) {
    throw Error(fmt::format("KILN_RECORD: {}; mend that line, or name another file", error.what()));
  }
  return manifest;
}

/// The whole file is replaced by a rename, so it is sorted and complete at every moment, whenever the process
/// is killed. False when another process replaced it while this one waited for the lock.
bool try_to_add(const std::string& path, const std::vector<ManifestEntry>& entries) {
  const File file = open_manifest(path);
  const cache::FileLock lock(file);
  struct stat locked {};
  struct stat named {};
  fstat(file.get(), &locked);
  const bool is_regular = S_ISREG(locked.st_mode);
  if (is_regular && (stat(path.c_str(), &named) != 0 || named.st_ino != locked.st_ino)) return false;

  Manifest manifest = is_regular ? read_manifest(file, path) : Manifest();
  std::string added;
  for (const ManifestEntry& entry : entries) {
    if (manifest.add(entry)) added += to_string(entry) + "\n";
  }
  if (is_regular) {
    if (added.empty() && locked.st_size > 0) return true;
    if (cache::replace_file(path, manifest.text())) return true;
    // A file mounted into a container, or in a directory that is not ours, can only be appended to.
    if (errno != EBUSY && errno != EACCES && errno != EROFS && errno != EPERM) fail_to_write(path);
    added = fmt::format("\n{}", added);
  }
  if (!file.write_all(added)) fail_to_write(path);
  return true;
}

void add_to_file(const std::string& path, const std::vector<ManifestEntry>& entries) {
  while (!try_to_add(path, entries)) {
  }
}

/// Creates the file, so that a bad path is reported at once. The result still names it after a `chdir`.
std::string prepare(const std::string& path) {
  if (path.empty()) return path;
  add_to_file(path, {});
  return cache::real_path(path);
}

void start(std::string path, bool replace) {
  const std::lock_guard lock(jit::fork_safe_mutex<Notebook>());
  if (notebook().path && !replace) return;
  may_be_noting = !path.empty();
  notebook() = {std::move(path)};
}

/// The manifest that lacks this use; empty if none does, and unset before the first `start`.
std::optional<std::string> destination(const Use& use) {
  const std::lock_guard lock(jit::fork_safe_mutex<Notebook>());
  return notebook().written.contains(use) ? "" : notebook().path;
}

}  // namespace

void add_use(const Definition& definition, const Signature& signature, const jit::Variant& variant) {
  const Use use{&definition, signature, variant};
  std::optional<std::string> path = destination(use);
  if (!path) {
    start(prepare(jit::variable("KILN_RECORD")), false);
    path = destination(use);
  }
  if (!path || path->empty()) return;

  std::vector<ManifestEntry> entries{manifest_entry(definition, signature)};
  if (variant.form != jit::Form::general) {
    entries.push_back(entries[0]);
    entries[1].variant = to_string(variant, operand_count(make_recipe(definition, signature)));
  }
  add_to_file(*path, entries);
  const std::lock_guard lock(jit::fork_safe_mutex<Notebook>());
  if (notebook().path == path) notebook().written.insert(use);
}

void note_hint(const Definition& definition, DType dtype, const std::string& hint) {
  const std::string key = fmt::format("{} {}", to_string(dtype), hint);
  std::unique_lock lock(jit::fork_safe_mutex<Notebook>());
  Notebook& state = notebook();
  if (state.hints.size() >= max_hints || state.hints.contains(key)) return;
  const auto use = std::find_if(state.written.begin(), state.written.end(), [&](const Use& each) {
    return each.definition == &definition && each.signature.dtype(0) == dtype;
  });
  // Another thread may have begun a new notebook.
  if (use == state.written.end()) return;
  const Signature signature = use->signature;
  const std::string path = state.path.value_or("");
  state.hints.insert(key);
  lock.unlock();

  ManifestEntry entry = manifest_entry(definition, signature);
  entry.variant = hint;
  add_to_file(path, {entry});
}

}  // namespace kiln::launch

void kiln::record_manifest(std::string_view path) { launch::start(launch::prepare(std::string(path)), true); }
