#include "launch/warm/notes.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "cache/file.h"
#include "jit/fork_safe_mutex.h"
#include "jit/settings.h"
#include "kiln/bundle.h"
#include "kiln/error.h"
#include "launch/warm/catalogue.h"
#include "launch/warm/notebook.h"

namespace kiln::launch {

constinit std::atomic<bool> may_be_noting{true};

namespace {

using cache::File;

constexpr std::size_t max_hints = 1024;

struct FileNotebook : Notebook {
  /// Unset until the environment has been read.
  std::optional<std::string> path{};
};

FileNotebook& notebook() {
  static auto* const instance = new FileNotebook;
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
  notebook() = {{}, std::move(path)};
}

/// The manifest that lacks this use; empty if none does, and unset before the first `start`.
std::optional<std::string> destination(const Use& use) {
  const std::lock_guard lock(jit::fork_safe_mutex<Notebook>());
  return notebook().written.contains(use) ? "" : notebook().path;
}

std::vector<ManifestEntry> entries_of(const Use& use) {
  std::vector<ManifestEntry> entries{manifest_entry(*use.definition, use.signature)};
  if (use.variant.form != jit::Form::general) {
    entries.push_back(entries[0]);
    entries[1].variant = to_string(use.variant, operand_count(make_recipe(*use.definition, use.signature)));
  }
  if (!use.platform) return entries;
  return {only_for(*use.platform, entries.back())};
}

/// Nothing if the notebook has the hint already, or too many.
std::optional<ManifestEntry> take_hint(Notebook& state, const Definition& definition, DType dtype,
                                       const std::string& hint) {
  const std::string key = fmt::format("{} {}", to_string(dtype), hint);
  if (state.hints.size() >= max_hints || state.hints.contains(key)) return {};
  const auto use = std::find_if(state.written.begin(), state.written.end(), [&](const Use& each) {
    return each.definition == &definition && each.signature.dtype(0) == dtype;
  });
  // Another thread may have begun a new notebook.
  if (use == state.written.end()) return {};
  state.hints.insert(key);
  ManifestEntry entry = manifest_entry(definition, use->signature);
  entry.variant = hint;
  return entry;
}

}  // namespace

void add_use(const Definition& definition, const Signature& signature, const jit::Variant& variant) {
  const DryRunOptions options = DryRun::active() != nullptr ? DryRun::active()->options() : DryRunOptions{};
  const Use use{&definition, signature, options.notes_variants ? variant : jit::Variant{}, options.platform};
  if (Notebook* own = options.notebook) {
    if (!own->written.insert(use).second) return;
    for (const ManifestEntry& entry : entries_of(use)) own->manifest.add(entry);
    return;
  }
  std::optional<std::string> path = destination(use);
  if (!path) {
    start(prepare(jit::variable("KILN_RECORD")), false);
    path = destination(use);
  }
  if (!path || path->empty()) return;

  add_to_file(*path, entries_of(use));
  const std::lock_guard lock(jit::fork_safe_mutex<Notebook>());
  if (notebook().path == path) notebook().written.insert(use);
}

void note_hint(const Definition& definition, DType dtype, const std::string& hint) {
  if (const DryRun* dry = DryRun::active()) {
    Notebook* own = dry->options().notebook;
    if (own == nullptr || !dry->options().notes_shapes) return;
    if (const auto entry = take_hint(*own, definition, dtype, hint)) own->manifest.add(*entry);
    return;
  }
  std::unique_lock lock(jit::fork_safe_mutex<Notebook>());
  const std::optional<ManifestEntry> entry = take_hint(notebook(), definition, dtype, hint);
  const std::string path = notebook().path.value_or("");
  lock.unlock();
  if (entry) add_to_file(path, {*entry});
}

}  // namespace kiln::launch

void kiln::record_manifest(std::string_view path) { launch::start(launch::prepare(std::string(path)), true); }
