#include <doctest/doctest.h>
#include <sys/resource.h>

#include <cstring>
#include <map>
#include <random>

#include "backends/memory/allocator.h"
#include "kiln/error.h"
#include "tests/cache/scratch.h"

namespace kiln::test {
namespace {

using backend::Allocation;
using backend::Allocator;

constexpr std::size_t mebibyte = 1 << 20;

/// Addresses with no memory behind them, in ranges that must come back whole, as a GPU's must.
struct FakeSource : backend::MemorySource {
  char* acquire(std::size_t bytes) override {
    std::size_t held = bytes;
    for (const auto& range : ranges) held += range.second;
    if (held > 256 * mebibyte) return nullptr;
    next += 1024 * mebibyte;
    return ranges.emplace(reinterpret_cast<char*>(next), bytes).first->first;
  }
  void give_back(char* start, std::size_t bytes) noexcept override {
    CHECK(ranges[start] == bytes);
    ranges.erase(start);
  }

  std::uintptr_t next = 0;
  std::map<char*, std::size_t> ranges;
};

/// A GPU's stream whose work ends when the test says so.
struct FakeStream final : backend::Stream {
  struct Mark : backend::Event {
    explicit Mark(bool& idle) : idle(idle) {}
    bool reached() const override { return idle; }
    void wait() const override { idle = true; }
    double milliseconds_until(const Event&) const override { return 0; }
    bool& idle;
  };

  FakeStream() : Stream(Device(DeviceType::cuda)) {}
  void submit(const backend::Launch&) override {}
  void submit(const backend::Copy&) override {}
  void submit(const backend::Callback&) override {}
  void synchronize() override { idle = true; }
  std::unique_ptr<backend::Event> mark(bool) override { return std::make_unique<Mark>(idle); }

  bool idle = false;
};

Allocator fake_gpu() {
  return {{.name = "fake", .alignment = 512, .tracks_streams = true}, std::make_unique<FakeSource>()};
}

/// Allocates and frees at random, checking that live blocks never overlap, and frees them all.
void churn(const std::function<Allocation(std::size_t)>& allocate, const std::function<void()>& trim,
           bool touch) {
  std::mt19937_64 random(7);
  std::map<char*, std::pair<std::size_t, backend::Block*>> live;
  for (int step = 0; step < 20000; ++step) {
    if (live.size() < 1 + random() % 40) {
      const std::size_t bytes = 1 + random() % (std::size_t{1} << random() % 23);
      const Allocation allocation = allocate(bytes);
      char* data = static_cast<char*>(allocation.data);
      const auto after = live.lower_bound(data);
      REQUIRE(reinterpret_cast<std::uintptr_t>(data) % 64 == 0);
      REQUIRE((after == live.end() || data + bytes <= after->first));
      REQUIRE((after == live.begin() || std::prev(after)->first + std::prev(after)->second.first <= data));
      live[data] = {bytes, allocation.block};
      if (touch) data[0] = data[bytes - 1] = 42;
    } else {
      const auto chosen = std::next(live.begin(), static_cast<int>(random() % live.size()));
      if (touch) REQUIRE(chosen->first[0] + chosen->first[chosen->second.first - 1] == 84);
      backend::release(chosen->second.second);
      live.erase(chosen);
    }
    if (step % 1000 == 0) trim();
  }
  for (const auto& block : live) backend::release(block.second.second);
  trim();
}

long page_faults() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_minflt;
}

}  // namespace

TEST_CASE("blocks never overlap, and all memory goes back once they are freed") {
  backend::Stream& cpu = backend::current_stream(Device());
  churn([&](std::size_t bytes) { return backend::allocate(bytes, cpu); }, empty_cache, true);
  CHECK(memory_stats(Device()).reserved_bytes == 0);

  Allocator gpu = fake_gpu();
  churn([&](std::size_t bytes) { return gpu.allocate(bytes, nullptr, 0); }, [&] { gpu.empty_cache(); },
        false);
  CHECK(gpu.stats().reserved_bytes == 0);
  CHECK(gpu.stats().allocated_bytes == 0);
}

TEST_CASE(
    "a steady loop takes nothing from the system, and equal blocks start at different places in a page") {
  backend::Stream& cpu = backend::current_stream(Device());
  const auto step = [&] {
    const Allocation a = backend::allocate(8 * mebibyte, cpu);
    const Allocation b = backend::allocate(8 * mebibyte, cpu);
    CHECK((static_cast<char*>(a.data) - static_cast<char*>(b.data)) % 4096 != 0);
    backend::release(a.block);
    const Allocation c = backend::allocate(12 * mebibyte, cpu);
    std::memset(b.data, 1, 8 * mebibyte);
    std::memset(c.data, 1, 12 * mebibyte);
    backend::release(b.block);
    backend::release(c.block);
  };
  step();
  step();
  const std::int64_t requests = memory_stats(Device()).system_allocations;
  const long faults = page_faults();
  for (int i = 0; i < 20; ++i) step();
  CHECK(page_faults() - faults < 100);
  CHECK(memory_stats(Device()).system_allocations == requests);
}

TEST_CASE("a block is not reused while another stream may touch it") {
  Allocator gpu = fake_gpu();
  FakeStream own;
  FakeStream other;
  const Allocation first = gpu.allocate(100 * mebibyte, &own, 0);
  backend::mark_use(first.block, other);
  backend::release(first.block);
  const Allocation second = gpu.allocate(100 * mebibyte, &own, 0);
  CHECK(second.data != first.data);
  CHECK_FALSE(other.idle);

  // With no room for a third, it waits for the other stream.
  const Allocation third = gpu.allocate(100 * mebibyte, &own, 0);
  CHECK(other.idle);
  CHECK(third.data == first.data);
  CHECK_THROWS_AS(gpu.allocate(100 * mebibyte, &own, 0), OutOfMemoryError);

  // What one stream has cached is given back when another needs the room.
  backend::release(second.block);
  backend::release(third.block);
  backend::release(gpu.allocate(250 * mebibyte, &other, 0).block);
  gpu.empty_cache();
}

TEST_CASE("a pool's blocks serve no one else and stay mapped until it is closed") {
  Allocator gpu = fake_gpu();
  const std::uint64_t pool = gpu.open_pool();
  const Allocation pooled = gpu.allocate(1000, nullptr, pool);
  backend::release(pooled.block);
  const Allocation plain = gpu.allocate(1000, nullptr, 0);
  CHECK(plain.data != pooled.data);
  backend::release(plain.block);
  gpu.empty_cache();
  CHECK(gpu.stats().reserved_bytes == 2 * mebibyte);
  gpu.close_pool(pool);
  CHECK(gpu.stats().reserved_bytes == 0);
}

TEST_CASE("1,000 kernels load with 256 file descriptors, and each is itself") {
  const jit::KernelCode original = jit::fetch_kernel(
      {"answer", "answer()", "general", jit::host_target(), [] {
         return R"(static volatile int value = 0x6B696C6E; extern "C" int KILN_KERNEL() { return value; })";
       }});
  const std::size_t place = original.bytes.find("nlik");
  REQUIRE(place != std::string::npos);
  CHECK(child_succeeded(start_child([&] {
    const rlimit few{256, 256};
    bool all_right = setrlimit(RLIMIT_NOFILE, &few) == 0;
    jit::KernelCode code = original;
    for (int number = 0; number < 1000; ++number) {
      std::memcpy(code.bytes.data() + place, &number, sizeof number);
      all_right = all_right && reinterpret_cast<int (*)()>(backend::load(Device(), code))() == number;
    }
    return all_right;
  })));
}

}  // namespace kiln::test
