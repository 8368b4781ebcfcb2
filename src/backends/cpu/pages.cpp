// The CPU's memory, straight from the kernel.

#include <pthread.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

#include "backends/cpu/interface.h"
#include "backends/memory/allocator.h"

namespace kiln::backend::cpu {
namespace {

char* map(char* hint, std::size_t bytes, int protection) {
  void* start = mmap(hint, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return start == MAP_FAILED ? nullptr : static_cast<char*>(start);
}

/// Ranges grow in place, so that all of an arena's free blocks can merge.
class Pages final : public MemorySource {
 public:
  char* acquire(std::size_t bytes) override {
    if (!could_be_backed(bytes)) return nullptr;
    // The kernel fills a gap from the top, so the bottom of a wide one has room above it for a long time.
    for (const std::size_t room : {std::size_t{64} << 30, granule}) {
      char* gap = map(nullptr, bytes + room, PROT_NONE);
      if (gap == nullptr) continue;
      const auto address = reinterpret_cast<std::uintptr_t>(gap);
      const std::size_t head = round_up(address, granule) - address;
      if (head > 0) munmap(gap, head);
      munmap(gap + head + bytes, room - head);
      if (mprotect(gap + head, bytes, PROT_READ | PROT_WRITE) == 0) return adopt(gap + head, bytes);
      munmap(gap + head, bytes);
    }
    return nullptr;
  }

  bool extend(char* end, std::size_t bytes) override {
    char* start = could_be_backed(bytes) ? map(end, bytes, PROT_READ | PROT_WRITE) : nullptr;
    if (start == end) return adopt(start, bytes) != nullptr;
    if (start != nullptr) munmap(start, bytes);
    return false;
  }

  void give_back(char* start, std::size_t bytes) noexcept override {
    munmap(start, bytes);
    mapped_bytes_ -= bytes;
  }

  bool is_elastic() const override { return true; }

 private:
  /// A kernel that overcommits would grant more than the machine has, and kill the process later.
  static bool could_be_backed(std::size_t bytes) {
    struct sysinfo machine {};
    return sysinfo(&machine) != 0 || bytes / machine.mem_unit <= machine.totalram + machine.totalswap;
  }

  char* adopt(char* start, std::size_t bytes) {
    mapped_bytes_ += bytes;
    // Huge pages are ten times quicker to touch, but a small program should not pay 2 MiB for a few tensors.
    if (mapped_bytes_ > granule) madvise(start, bytes, MADV_HUGEPAGE);
    return start;
  }

  std::size_t mapped_bytes_ = 0;
};

}  // namespace

Allocator& allocator() {
  static Allocator* const instance = [] {
    const auto unlock = [] { allocator().mutex().unlock(); };
    pthread_atfork([] { allocator().mutex().lock(); }, unlock, unlock);
    return new Allocator({.name = "cpu"}, std::make_unique<Pages>());
  }();
  return *instance;
}

}  // namespace kiln::backend::cpu
