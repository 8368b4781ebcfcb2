#pragma once

// From a classified space to launches: each platform's half of the templates' arguments, and the grid or the
// threads.

#include <algorithm>
#include <memory>
#include <span>

#include "core/storage.h"
#include "launch/classify.h"
#include "launch/kernels.h"

namespace kiln::launch {

/// A kernel's one parameter, as 8-byte words.
class Arguments {
 public:
  static constexpr int capacity = 64 + jit::max_axes * (2 + jit::max_operands);

  Arguments() {}  // NOLINT(modernize-use-equals-default): the words stay uninitialised

  /// Returns the word's place, for changing it between passes.
  std::uint64_t& push(std::uint64_t word) { return words_[size_++] = word; }
  std::uint64_t& push_pointer(const void* pointer) { return push(reinterpret_cast<std::uintptr_t>(pointer)); }
  void push_words(std::span<const std::byte> bytes) {
    std::copy(bytes.begin(), bytes.end(), reinterpret_cast<std::byte*>(words_ + size_));
    size_ += bytes.size() / 8;
  }
  std::span<const std::uint64_t> words() const { return {words_, size_}; }

 private:
  std::size_t size_ = 0;
  std::uint64_t words_[capacity];
};

/// One use of a kernel. `arguments` already holds the context and the operands' addresses.
struct Job {
  const Kernel& kernel;
  const Space& space;
  std::span<const View> views;
  int inputs;
  backend::Stream& stream;
  Arguments& arguments;
  /// The kernel accumulates into a table, which on the CPU takes one thread.
  bool is_serial;
  /// See `Call::serial_in_slices`.
  bool has_slices;
};

void run_on_cpu(const Job& job);
void run_on_cuda(const Job& job);

constexpr std::int64_t divide_up(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

/// The threads worth starting for so many cycles of work.
int cpu_threads_for(double cycles);

/// The tiles of a tiled space.
inline std::int64_t tile_count(const Space& space, int tile) {
  const std::int64_t across = space.axes[0].size;
  const std::int64_t down = space.axes[1].size;
  return divide_up(across, tile) * divide_up(down, tile) * (space.outputs / (across * down));
}

/// The fields of templates/reduction.h up to the axes, and the memory for partial results.
class ReductionArguments {
 public:
  ReductionArguments(const Job& job, std::int64_t splits, std::int64_t group = 0, std::int64_t packs = 0);

  /// Changes the arguments, once pass 1 has been submitted.
  void start_second_pass(std::int64_t group = 0) {
    *pass_ = 2;
    *group_ = group;
  }

 private:
  struct Release {
    void operator()(Storage* storage) const { storage->release(); }
  };

  std::unique_ptr<Storage, Release> partials_;
  std::uint64_t* pass_;
  std::uint64_t* group_;
};

}  // namespace kiln::launch
