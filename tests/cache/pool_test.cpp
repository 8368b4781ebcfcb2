#include "backends/cpu/pool/pool.h"

#include <doctest/doctest.h>
#include <omp.h>
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <csignal>
#include <mutex>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "backends/cpu/interface.h"
#include "backends/cpu/pool/contention.h"
#include "backends/cpu/pool/shares.h"
#include "jit/clock.h"
#include "scratch.h"

namespace kiln::test {
namespace {

namespace cpu = backend::cpu;
using Body = std::function<void(std::int64_t begin, std::int64_t end)>;

void run_body(const std::uint64_t* arguments, std::int64_t begin, std::int64_t end) {
  (*reinterpret_cast<const Body*>(arguments[0]))(begin, end);
}

/// With no number of workers, it goes the way of any launch.
void share_out(std::int64_t tasks, int threads, int workers, const Body& body) {
  const std::uint64_t arguments[] = {reinterpret_cast<std::uintptr_t>(&body)};
  const backend::Launch launch{.function = reinterpret_cast<backend::Function>(&run_body),
                               .arguments = arguments,
                               .tasks = tasks,
                               .threads = threads};
  workers == 0 ? cpu::run_in_parallel(launch) : cpu::run_on_pool(launch, workers);
}

bool does_each_task_once(std::int64_t tasks, int threads, int workers) {
  std::vector<char> visits(tasks);
  share_out(tasks, threads, workers, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t task = begin; task < end; ++task) ++visits[task];
  });
  return std::count(visits.begin(), visits.end(), 1) == tasks;
}

/// Calls `work` on a worker, while the caller's own task waits. Returns false if none came in that time.
bool on_worker(const std::function<void()>& work, double seconds = 20) {
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<bool> has_come{false};
  for (const double end = jit::seconds_now() + seconds; !has_come && jit::seconds_now() < end;) {
    share_out(2, 2, 1, [&](std::int64_t, std::int64_t) {
      if (std::this_thread::get_id() == caller) {
        usleep(1000);
      } else if (!has_come.exchange(true)) {
        work();
      }
    });
  }
  return has_come;
}

TEST_CASE("the pool does each task once, for any number of tasks and threads") {
  for (const std::int64_t tasks : {1, 2, 3, 31, 32, 33, 47, 1000, 8191, 8192, 100'003}) {
    for (const int threads : {2, 3, 11}) CHECK(does_each_task_once(tasks, threads, 10));
  }
}

TEST_CASE("shares are even and consecutive, even beyond 32 bits") {
  for (const std::int64_t tasks :
       {std::int64_t{1024}, std::int64_t{16'385 + 8000}, (std::int64_t{1} << 62) + 1}) {
    for (const int shares : {2, 7, cpu::max_threads}) {
      const cpu::Pieces pieces(tasks, shares);
      std::int64_t next = 0;
      std::int64_t longest = 0;
      bool has_gap = false;
      for (int index = 0; index < shares; ++index) {
        cpu::Share share;
        share.assign(pieces.first_of(index), pieces.first_of(index + 1));
        const std::int64_t start = next;
        for (cpu::Chunk chunk; share.claim(true, pieces, chunk); next = chunk.end)
          has_gap |= chunk.begin != next || chunk.end <= chunk.begin;
        longest = std::max(longest, next - start);
      }
      CHECK_FALSE(has_gap);
      CHECK(next == tasks);
      CHECK(longest <= tasks / shares + (tasks / shares >= 4096 ? 64 : 1));
    }
  }
}

TEST_CASE("many callers share the same few workers") {
  std::mutex mutex;
  std::set<std::thread::id> helpers;
  std::atomic<int> wrong{0};
  {
    std::vector<std::jthread> callers(6);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        const std::thread::id own = std::this_thread::get_id();
        for (int round = 0; round < 300; ++round) wrong += !does_each_task_once(5 + 7 * round, 3, 3);
        share_out(40, 4, 3, [&](std::int64_t, std::int64_t) {
          usleep(200);
          const std::lock_guard lock(mutex);
          if (std::this_thread::get_id() != own) helpers.insert(std::this_thread::get_id());
        });
      });
    }
  }
  CHECK(wrong == 0);
  CHECK(helpers.size() <= 3);
}

TEST_CASE("a launch does not wait for a worker that is held up elsewhere") {
  bool is_done = false;
  CHECK(on_worker([&] { std::jthread([&] { is_done = does_each_task_once(1000, 2, 1); }); }));
  CHECK(is_done);
}

TEST_CASE("workers block signals and round as the caller does") {
  for (const int mode : {FE_UPWARD, FE_TONEAREST}) {
    int rounding = -1;
    sigset_t blocked{};
    std::fesetround(mode);
    CHECK(on_worker([&] {
      rounding = std::fegetround();
      pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    }));
    CHECK(rounding == mode);
    CHECK(sigismember(&blocked, SIGTERM) == 1);
    CHECK(sigismember(&blocked, SIGSEGV) == 0);
  }
}

TEST_CASE("a launch stays on its caller after the count is lowered, and in the host's parallel region") {
  const auto stays = [] {
    const std::thread::id caller = std::this_thread::get_id();
    std::atomic<bool> has_stayed{true};
    share_out(64, 4, 0, [&](std::int64_t, std::int64_t) {
      usleep(2000);
      if (std::this_thread::get_id() != caller) has_stayed = false;
    });
    return has_stayed.load();
  };
  const int before = backend::cpu_threads();
  cpu::set_threads(4);
  CHECK_FALSE(stays());
  std::atomic<int> strayed{0};
#pragma omp parallel num_threads(2)
  strayed += omp_in_parallel() != 0 && !stays();
  CHECK(strayed == 0);
  cpu::set_threads(1);
  CHECK(stays());
  cpu::set_threads(before);
}

TEST_CASE("a forked child starts workers of its own") {
  CHECK(on_worker([] {}));
  CHECK(child_succeeded(start_child([] { return on_worker([] {}); })));
}

TEST_CASE("the caller carries on when no thread can start, and tries again later") {
  CHECK(child_succeeded(start_child([] {
    pthread_attr_t usual;
    pthread_getattr_default_np(&usual);
    pthread_attr_t absurd;
    pthread_attr_init(&absurd);
    pthread_attr_setstacksize(&absurd, std::size_t{1} << 60);
    pthread_setattr_default_np(&absurd);
    const bool works_alone = does_each_task_once(1000, 4, 3) && !on_worker([] {}, 0.02);
    pthread_setattr_default_np(&usual);
    return works_alone && on_worker([] {});
  })));
}

TEST_CASE("a thread that has to share its core is told to rest") {
  CHECK(child_succeeded(start_child([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    const std::jthread rival([](const std::stop_token& stop) {
      while (!stop.stop_requested()) continue;
    });
    cpu::Contention contention;
    for (const double end = jit::seconds_now() + 20; jit::seconds_now() < end;) {
      if (contention.rest_needed(jit::seconds_now()) > 0) return true;
    }
    return false;
  })));
}

}  // namespace
}  // namespace kiln::test
