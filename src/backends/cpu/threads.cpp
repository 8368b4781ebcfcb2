// How many threads work. The defaults are OpenMP's, as they are for the host's other libraries.

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "backends/cpu/interface.h"
#include "backends/cpu/pool/pool.h"
#include "cache/file.h"
#include "jit/settings.h"

namespace kiln::backend {
namespace {

/// 0 until it is set or first needed.
std::atomic<int> thread_count{0};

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
  run_on_pool(launch, threads - 1);
}

}  // namespace kiln::backend
