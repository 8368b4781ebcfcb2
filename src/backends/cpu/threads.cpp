// How many threads work, and whose: the pool's, or the OpenMP team that a library has just used.

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "backends/cpu/interface.h"
#include "backends/cpu/pool/pool.h"
#include "cache/file.h"
#include "jit/clock.h"
#include "jit/settings.h"

namespace kiln::backend {
namespace {

/// 0 until it is set or first needed.
std::atomic<int> thread_count{0};

/// oneDNN's OpenMP team spins for milliseconds after each call, and would fight the pool for the cores. So
/// the launches between such calls borrow that team.
constexpr double seconds_to_borrow_team = 0.05;
struct WarmTeam {
  /// 0 when there is none.
  int threads = 0;
  double until = 0;
};
thread_local WarmTeam warm_team;
/// One launch at a time borrows. It passes through these two, because ThreadSanitizer cannot see how OpenMP
/// orders its threads.
std::atomic<const Launch*> team_launch{nullptr};
std::atomic<unsigned> shares_done{0};

/// OpenMP sees every core of the machine even when a container may use only a few cores' worth of time.
int within_quota(int threads) {
  const std::vector<std::string> words =
      jit::split(cache::read_file("/sys/fs/cgroup/cpu.max").value_or(""), ' ');
  if (words.size() != 2) return threads;
  const long quota = std::strtol(words[0].c_str(), nullptr, 10);
  const long period = std::strtol(words[1].c_str(), nullptr, 10);
  if (quota <= 0 || period <= 0) return threads;
  return static_cast<int>(std::min<long>(threads, (quota + period - 1) / period));
}

int default_threads() {
  const int threads = omp_get_max_threads();
  return jit::variable("OMP_NUM_THREADS").empty() ? within_quota(threads) : threads;
}

void prepare_for_fork() {
  warm_team = {};
  // libgomp would wait in the child for workers that were not copied. LLVM's runtime sees to this itself.
#ifndef KMP_VERSION_MAJOR
  omp_pause_resource_all(omp_pause_soft);
#endif
}

void watch_for_fork() {
  [[maybe_unused]] static const int registered =
      pthread_atfork(prepare_for_fork, nullptr, [] { team_launch = nullptr; });
}

void run_own_share() {
  const Launch& launch = *team_launch.load(std::memory_order_acquire);
  const std::int64_t tasks = launch.tasks;
  const auto workers = std::min<std::int64_t>({omp_get_num_threads(), launch.threads, tasks});
  const auto start_of = [&](std::int64_t worker) {
    return tasks / workers * worker + std::min(worker, tasks % workers);
  };
  const auto kernel = reinterpret_cast<CpuKernel>(launch.function);
  const int worker = omp_get_thread_num();
  if (worker < workers) kernel(launch.arguments.data(), start_of(worker), start_of(worker + 1));
  shares_done.fetch_add(1, std::memory_order_release);
}

bool try_borrowed_team(const Launch& launch, int threads) {
  // A team of another size would start threads, and libgomp ends the process when it cannot.
  if (warm_team.threads != threads) return false;
  if (jit::seconds_now() > warm_team.until) {
    warm_team = {};
    return false;
  }
  const Launch* none = nullptr;
  if (!team_launch.compare_exchange_strong(none, &launch)) return false;
    // libgomp ends the workers that a smaller team leaves out, and starts them again for the next large one.
    // So the team keeps one size, and its spare members do nothing.
#pragma omp parallel num_threads(threads)
  run_own_share();
  static_cast<void>(shares_done.load(std::memory_order_acquire));
  team_launch.store(nullptr, std::memory_order_release);
  return true;
}

}  // namespace

int cpu_threads() {
  int threads = thread_count.load(std::memory_order_relaxed);
  if (threads > 0) return threads;
  thread_count.compare_exchange_strong(threads, default_threads());
  return thread_count;
}

int cpu_cores() { return within_quota(omp_get_num_procs()); }

void cpu::set_threads(int threads) { thread_count = threads; }

void cpu::run_in_parallel(const Launch& launch) {
  const int threads = cpu_threads();
  // Inside the host's own parallel region, its threads have the cores.
  if (threads == 1 || omp_in_parallel() != 0)
    return reinterpret_cast<CpuKernel>(launch.function)(launch.arguments.data(), 0, launch.tasks);
  if (!try_borrowed_team(launch, threads)) run_on_pool(launch, threads - 1);
}

void cpu::run_with_threads(const Callback& call) {
  struct HostSetting {
    int threads = omp_get_max_threads();
    ~HostSetting() { omp_set_num_threads(threads); }
  };
  watch_for_fork();
  const int threads = cpu_threads();
  const HostSetting restored;
  omp_set_num_threads(threads);
  call(nullptr);
  warm_team = {threads, jit::seconds_now() + seconds_to_borrow_team};
}

}  // namespace kiln::backend
