#include "cache/disk_cache.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>

#include "cache/fields.h"
#include "cache/file.h"

namespace kiln::cache {
namespace {

using Entry = DiskCache::Entry;

constexpr std::string_view entry_magic = "KILNITEM";
constexpr std::uint64_t entry_version = 1;
constexpr std::string_view suffix = ".kiln";
constexpr std::int64_t largest_entry = std::int64_t{1} << 30;
constexpr std::int64_t abandoned_after_seconds = 600;
/// Holds the entries' total size, so that a write need not list them all.
constexpr const char* tally_name = "kiln.tally";

std::string shard_name(Key key) { return to_string(key).substr(0, 2); }
std::string entry_name(Key key) { return to_string(key).append(suffix); }
std::int64_t in_blocks(std::int64_t bytes) { return (bytes + 4095) / 4096 * 4096; }

std::string encode(Key key, std::string_view payload) {
  return FieldWriter()
      .raw(entry_magic)
      .number(entry_version)
      .key(key)
      .key(hash(payload))
      .text(payload)
      .bytes();
}

std::optional<std::string> decode(Key key, std::string_view bytes) {
  FieldReader reader(bytes);
  if (reader.raw(entry_magic.size()) != entry_magic || reader.number() != entry_version) return std::nullopt;
  if (reader.key() != key) return std::nullopt;
  const Key checksum = reader.key();
  const std::string_view payload = reader.text();
  if (!reader.complete() || hash(payload) != checksum) return std::nullopt;
  return std::string(payload);
}

/// The cache holds code, so whoever can write to it can run code as this user.
std::string_view exposure(const File& file) {
  struct stat status {};
  if (fstat(file.get(), &status) != 0) return "it cannot be examined";
  if (status.st_uid != geteuid()) return "another user owns it";
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) return "other users can write to it (chmod go-w)";
  return {};
}

File if_private(File file) {
  if (!file || exposure(file).empty()) return file;
  errno = EACCES;
  return File();
}

File open_directory(const std::string& path) {
  return File(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

/// Each step is taken from the descriptor that was checked, so a path cannot be switched in between.
File open_inside(const File& directory, const std::string& name, int flags) {
  if (!directory) return File();
  return if_private(
      File(openat(directory.get(), name.c_str(), flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600)));
}

File open_shard(const File& root, const std::string& name) {
  return open_inside(root, name, O_RDONLY | O_DIRECTORY);
}

bool make_directories(const std::string& path) {
  if (access(path.c_str(), F_OK) == 0) return true;
  if (errno != ENOENT) return false;
  const std::size_t slash = path.rfind('/');
  if (slash != std::string::npos && slash > 0 && !make_directories(path.substr(0, slash))) return false;
  return mkdir(path.c_str(), 0700) == 0 || errno == EEXIST;
}

/// The kernel's own "now" moves only every few milliseconds, which would leave the order of use unclear.
void mark_used(const File& shard, Key key) {
  timespec times[2] = {{0, UTIME_OMIT}, {}};
  clock_gettime(CLOCK_REALTIME, &times[1]);
  utimensat(shard.get(), entry_name(key).c_str(), times, AT_SYMLINK_NOFOLLOW);
}

std::optional<std::string> read_entry(const File& shard, Key key) {
  const File file = open_inside(shard, entry_name(key), O_RDONLY);
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) return std::nullopt;
  if (!S_ISREG(status.st_mode) || status.st_size > largest_entry) return std::nullopt;
  const std::optional<std::string> bytes = file.read_all();
  return bytes ? decode(key, *bytes) : std::nullopt;
}

struct Listing {
  std::vector<Entry> entries;
  /// Temporary files, as paths from the root, with their age in seconds.
  std::vector<std::pair<std::string, std::int64_t>> unfinished;
  std::vector<std::string> shards;
};

void list_shard(const File& root, const std::string& name, Listing& listing) {
  const File shard = open_shard(root, name);
  if (!shard) return;
  for (const std::string& file : shard.names()) {
    const std::optional<Key> key = parse_key(std::string_view(file).substr(0, 32));
    struct stat status {};
    if (!key || !file.starts_with(entry_name(*key)) || shard_name(*key) != name) continue;
    if (fstatat(shard.get(), file.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) continue;
    if (!S_ISREG(status.st_mode)) continue;
    if (file == entry_name(*key)) {
      const std::int64_t last_used = status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
      listing.entries.push_back({*key, in_blocks(status.st_size), last_used});
    } else if (file.ends_with(".tmp")) {
      listing.unfinished.emplace_back(fmt::format("{}/{}", name, file), time(nullptr) - status.st_mtime);
    } else {
      continue;
    }
    if (listing.shards.empty() || listing.shards.back() != name) listing.shards.push_back(name);
  }
}

Listing list(const File& root) {
  Listing listing;
  for (const std::string& name : root.names()) {
    if (name.size() == 2) list_shard(root, name, listing);
  }
  std::sort(listing.entries.begin(), listing.entries.end(),
            [](const Entry& a, const Entry& b) { return a.last_used < b.last_used; });
  return listing;
}

bool remove_entry(const File& root, Key key) {
  const File shard = open_shard(root, shard_name(key));
  return shard && unlinkat(shard.get(), entry_name(key).c_str(), 0) == 0;
}

struct Eviction {
  std::vector<Entry> removed;
  std::int64_t bytes_left = 0;
};

/// When the entries take more than `trigger` bytes, brings them down to `goal`.
Eviction evict(const File& root, std::int64_t trigger, std::int64_t goal) {
  const Listing listing = list(root);
  Eviction eviction{{}, total_bytes(listing.entries)};
  if (eviction.bytes_left <= trigger) goal = trigger;
  for (const Entry& entry : listing.entries) {
    if (eviction.bytes_left <= goal) break;
    if (!remove_entry(root, entry.key)) continue;
    eviction.bytes_left -= entry.bytes;
    eviction.removed.push_back(entry);
  }
  for (const auto& [path, age] : listing.unfinished) {
    if (goal == 0 || age > abandoned_after_seconds) unlinkat(root.get(), path.c_str(), 0);
  }
  // Only an empty directory can be removed.
  for (const std::string& shard : listing.shards) unlinkat(root.get(), shard.c_str(), AT_REMOVEDIR);
  return eviction;
}

std::optional<std::int64_t> read_tally(const File& tally) {
  const std::string bytes = tally.read_all().value_or("");
  FieldReader reader(bytes);
  const std::uint64_t total = reader.number();
  const bool sound = reader.number() == ~total && reader.complete() && total < (std::uint64_t{1} << 62);
  return sound ? std::optional<std::int64_t>(total) : std::nullopt;
}

void write_tally(const File& tally, std::uint64_t total) {
  if (lseek(tally.get(), 0, SEEK_SET) != 0) return;
  if (tally.write_all(FieldWriter().number(total).number(~total).bytes())) {
    [[maybe_unused]] const int status = ftruncate(tally.get(), 16);
  }
}

/// The tally is raised before the entry is written, so a kill leaves it too high, which costs only an early
/// listing, and never too low.
bool write_entry(const File& root, Key key, std::string_view bytes, std::int64_t bound) {
  const File tally = open_inside(root, tally_name, O_RDWR | O_CREAT);
  const FileLock lock(tally);
  const std::int64_t size = in_blocks(static_cast<std::int64_t>(bytes.size()));
  const std::int64_t room = bound - size;
  std::optional<std::int64_t> total = read_tally(tally);
  // Going well below the bound spreads the cost of a listing over many writes.
  if (!total || *total > room) total = evict(root, room, room - room / 8).bytes_left;
  write_tally(tally, *total + size);

  if (mkdirat(root.get(), shard_name(key).c_str(), 0700) != 0 && errno != EEXIST) return false;
  const File shard = open_shard(root, shard_name(key));
  if (!shard || !publish_file(shard.get(), entry_name(key), bytes, 0600)) return false;
  mark_used(shard, key);
  return true;
}

}  // namespace

std::optional<std::string> DiskCache::get(Key key) const {
  const File shard = open_shard(if_private(open_directory(directory_)), shard_name(key));
  std::optional<std::string> payload = read_entry(shard, key);
  if (payload) mark_used(shard, key);
  return payload;
}

std::optional<std::string> DiskCache::peek(Key key) const {
  return read_entry(open_shard(if_private(open_directory(directory_)), shard_name(key)), key);
}

std::string DiskCache::put(Key key, std::string_view payload) const {
  const std::string bytes = encode(key, payload);
  if (in_blocks(static_cast<std::int64_t>(bytes.size())) > bound_) return {};
  for (int attempt = 0; attempt < 3; ++attempt) {
    const File root = make_directories(directory_) ? open_directory(directory_) : File();
    if (root && !exposure(root).empty()) return std::string(exposure(root));
    if (root && write_entry(root, key, bytes, bound_)) return {};
    if (errno != ENOENT) break;  // Otherwise the directory was deleted meanwhile.
  }
  return last_error();
}

std::string DiskCache::distrust() const {
  const File root = open_directory(directory_);
  if (root) return std::string(exposure(root));
  return errno == ENOENT ? "" : last_error();
}

std::vector<Entry> DiskCache::entries() const { return list(if_private(open_directory(directory_))).entries; }

bool DiskCache::remove(Key key) const { return remove_entry(if_private(open_directory(directory_)), key); }

std::vector<Entry> DiskCache::prune(std::int64_t bytes) const {
  const File root = if_private(open_directory(directory_));
  const File tally = open_inside(root, tally_name, O_RDWR);
  const FileLock lock(tally);
  Eviction eviction = evict(root, bytes, bytes);
  if (tally && eviction.bytes_left == 0) {
    unlinkat(root.get(), tally_name, 0);
  } else if (tally) {
    write_tally(tally, eviction.bytes_left);
  }
  return std::move(eviction.removed);
}

std::int64_t total_bytes(const std::vector<Entry>& entries) {
  std::int64_t total = 0;
  for (const Entry& entry : entries) total += entry.bytes;
  return total;
}

}  // namespace kiln::cache
