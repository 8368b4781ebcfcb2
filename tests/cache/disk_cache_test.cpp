#include "cache/disk_cache.h"

#include <doctest/doctest.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <vector>

#include "cache/file.h"
#include "tests/cache/scratch.h"

namespace kiln::test {
namespace {

using cache::DiskCache;
namespace fs = std::filesystem;

constexpr std::int64_t roomy = 1 << 30;

cache::Key key(int number) { return cache::hash(std::to_string(number)); }

std::string payload(int number, std::size_t size = 100) {
  return std::to_string(number) + std::string(size, 'x');
}

std::string path_of(const Scratch& scratch, int number) {
  const std::string digits = to_string(key(number));
  return scratch.path + "/" + digits.substr(0, 2) + "/" + digits + ".kiln";
}

std::int64_t bytes_under(const std::string& directory) {
  std::int64_t total = 0;
  for (const fs::directory_entry& item : fs::recursive_directory_iterator(directory)) {
    if (item.is_regular_file()) total += static_cast<std::int64_t>(item.file_size());
  }
  return total;
}

}  // namespace

TEST_CASE("a key is XXH3-128") {
  // From xxHash's own sanity tests.
  CHECK(to_string(cache::hash("")) == "99aa06d3014798d86001c324468d497f");
  CHECK(cache::parse_key("99aa06d3014798d86001c324468d497f") == cache::hash(""));
  CHECK_FALSE(cache::parse_key("99aa06d3014798d86001c324468d497"));
}

TEST_CASE("an entry that is cut anywhere, or has any byte changed, is a miss and is replaced") {
  const Scratch scratch;
  const DiskCache disk(scratch.path, roomy);
  REQUIRE(disk.put(key(1), payload(1)).empty());
  const std::string sound = cache::read_file(path_of(scratch, 1)).value_or("");
  REQUIRE(sound.size() > 100);
  for (std::size_t position = 0; position < sound.size(); ++position) {
    std::string flipped = sound;
    flipped[position] = static_cast<char>(flipped[position] ^ (1 << position % 8));
    for (const std::string& damaged : {flipped, sound.substr(0, position), sound + "x"}) {
      REQUIRE(cache::replace_file(path_of(scratch, 1), damaged));
      REQUIRE_FALSE(disk.get(key(1)));
    }
  }
  REQUIRE(disk.put(key(1), payload(1)).empty());
  CHECK(disk.get(key(1)) == payload(1));
}

TEST_CASE("another key's entry, a link, a pipe or a shared file in an entry's place is a miss") {
  const Scratch scratch;
  const DiskCache disk(scratch.path, roomy);
  for (const int number : {1, 2, 3, 4, 5}) disk.put(key(number), payload(number));
  fs::copy_file(path_of(scratch, 5), path_of(scratch, 1), fs::copy_options::overwrite_existing);
  fs::rename(path_of(scratch, 2), scratch.path + "/moved");
  fs::create_symlink(scratch.path + "/moved", path_of(scratch, 2));
  fs::remove(path_of(scratch, 3));
  REQUIRE(mkfifo(path_of(scratch, 3).c_str(), 0600) == 0);
  fs::permissions(path_of(scratch, 4), fs::perms::all);
  for (const int number : {1, 2, 3, 4}) {
    CHECK_FALSE(disk.get(key(number)));
    CHECK(disk.put(key(number), payload(number)).empty());
    CHECK(disk.get(key(number)) == payload(number));
  }
}

TEST_CASE("the bound holds after every write, and the least recently used entry goes first") {
  const Scratch scratch;
  constexpr std::int64_t bound = 100 << 10;
  const DiskCache disk(scratch.path, bound);
  disk.put(key(0), payload(0, 8000));
  for (int number = 1; number < 100; ++number) {
    REQUIRE(disk.put(key(number), payload(number, 8000)).empty());
    REQUIRE(bytes_under(scratch.path) <= bound);
    REQUIRE(disk.get(key(0)));
    if (number == 50) cache::replace_file(scratch.path + "/kiln.tally", "nonsense");
  }
  CHECK(disk.get(key(99)));
  CHECK(disk.get(key(92)));
  CHECK_FALSE(disk.get(key(80)));

  CHECK(disk.put(key(100), payload(100, 2 * bound)).empty());
  CHECK_FALSE(disk.get(key(100)));
  CHECK(disk.get(key(99)));
}

TEST_CASE("processes that write at once keep the bound") {
  const Scratch scratch;
  constexpr std::int64_t bound = 200 << 10;
  const DiskCache disk(scratch.path, bound);
  std::vector<pid_t> writers(8);
  for (int writer = 0; writer < 8; ++writer) {
    writers[writer] = start_child([&] {
      for (int number = 10 * writer; number < 10 * writer + 40; ++number) {
        if (!disk.put(key(number), payload(number, 8000)).empty()) return false;
        if (disk.get(key(number)).value_or(payload(number, 8000)) != payload(number, 8000)) return false;
      }
      return true;
    });
  }
  for (const pid_t writer : writers) CHECK(child_succeeded(writer));
  CHECK(bytes_under(scratch.path) <= bound);
  CHECK(disk.entries().size() > 10);
}

TEST_CASE("a writer that is killed leaves only whole entries, and pruning clears the rest") {
  const Scratch scratch;
  const DiskCache disk(scratch.path, roomy);
  const std::string large = payload(0, 1 << 20);
  const auto is_mid_write = [&] {
    std::error_code ignored;
    for (const fs::directory_entry& item :
         fs::directory_iterator(fs::path(path_of(scratch, 0)).parent_path(), ignored)) {
      if (item.path().extension() == ".tmp") return true;
    }
    return false;
  };
  REQUIRE(disk.put(key(0), large).empty());
  for (int attempt = 0; attempt < 2000 && !is_mid_write(); ++attempt) {
    const pid_t writer = start_child([&] {
      while (disk.put(key(0), large).empty()) {
      }
      return false;
    });
    for (int look = 0; look < 200 && !is_mid_write(); ++look) usleep(100);
    kill(writer, SIGKILL);
    child_succeeded(writer);
    REQUIRE((disk.get(key(0)) == large));
  }
  REQUIRE(is_mid_write());
  CHECK(disk.put(key(1), payload(1)).empty());
  disk.prune(0);
  CHECK(fs::is_empty(scratch.path));
}

TEST_CASE("a write that does not fit says why and leaves nothing") {
  const Scratch scratch;
  const DiskCache disk(scratch.path, roomy);
  CHECK(child_succeeded(start_child([&] {
    const rlimit small{1000, 1000};
    return setrlimit(RLIMIT_FSIZE, &small) == 0 && disk.put(key(1), payload(1, 5000)) == "File too large";
  })));
  CHECK(bytes_under(scratch.path) < 100);
}

TEST_CASE("pruning removes nothing but the cache's own entries") {
  const Scratch scratch;
  const DiskCache disk(scratch.path, roomy);
  disk.put(key(1), payload(1));
  fs::create_directory(scratch.path + "/zz");
  const std::vector<std::string> foreign{scratch.path + "/notes.kiln", path_of(scratch, 1) + ".backup",
                                         fs::path(path_of(scratch, 1)).parent_path() / "draft.tmp"};
  for (const std::string& path : foreign) cache::replace_file(path, "mine");
  CHECK(disk.prune(0).size() == 1);
  CHECK_FALSE(fs::exists(path_of(scratch, 1)));
  CHECK(fs::exists(scratch.path + "/zz"));
  for (const std::string& path : foreign) CHECK(cache::read_file(path) == "mine");
}

}  // namespace kiln::test
