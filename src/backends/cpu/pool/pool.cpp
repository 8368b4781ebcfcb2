#include "backends/cpu/pool/pool.h"

#include <pthread.h>

#include <memory>

#include "backends/cpu/pool/worker.h"

namespace kiln::backend::cpu {
namespace {

/// A launch that has lasted this long gains even from a worker that has only part of a core.
constexpr double long_launch_seconds = 0.01;
constexpr double seconds_between_failed_starts = 1;

constinit Worker pool_workers[max_threads - 1];
std::atomic<int> workers_started{0};
/// Nobody waits for it: a caller that finds it taken does without the worker for now.
std::atomic<bool> is_starting_worker{false};
double next_start_at = 0;

void forget_workers() {
  // One more may have been on its way.
  for (int i = 0; i <= workers_started && i < max_threads - 1; ++i) pool_workers[i].forget();
  workers_started = 0;
  next_start_at = 0;
  is_starting_worker = false;
}

/// Whether the worker runs, or could be started. Those before it run.
bool has_worker(int index) {
  if (index < workers_started.load(std::memory_order_acquire)) return true;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, forget_workers);
  if (is_starting_worker.exchange(true)) return false;
  if (index == workers_started && jit::seconds_now() >= next_start_at) {
    if (pool_workers[index].start()) {
      ++workers_started;
    } else {
      next_start_at = jit::seconds_now() + seconds_between_failed_starts;
    }
  }
  is_starting_worker = false;
  return index < workers_started;
}

/// Offers the seats from `filled` on, and returns how many are filled then. It goes in order, so that a lone
/// caller gives each worker the same seat every time.
int fill_seats(const Team& team, int filled, int workers, bool wakes_resting) {
  const int core = sched_getcpu();
  for (int index = 0; index < workers && filled < team.size && has_worker(index); ++index) {
    Worker& worker = pool_workers[index];
    if ((wakes_resting || !worker.is_resting()) && worker.offer(team.seats[filled], core)) ++filled;
  }
  return filled;
}

/// Workers use the caller's stack, so nothing may unwind it.
void lead(const Team& team, int workers) noexcept {
  int filled = fill_seats(team, 1, workers, false);
  const double start = filled < team.size ? jit::seconds_now() : 0;
  team.work(team.seats[0], [&] {
    // Another caller's workers may have come free.
    if (filled < team.size)
      filled = fill_seats(team, filled, workers, jit::seconds_now() - start > long_launch_seconds);
  });
  for (int index = 1; index < filled; ++index) team.seats[index].worker->dismiss(team.seats[index]);
}

}  // namespace

void run_on_pool(const Launch& launch, int workers) {
  if (workers >= max_threads) workers = max_threads - 1;
  int size = launch.threads <= workers ? launch.threads : workers + 1;
  if (launch.tasks < size) size = static_cast<int>(launch.tasks);

  constexpr int few = 8;
  Seat few_seats[few];
  std::unique_ptr<Seat[]> many_seats;
  if (size > few) many_seats = std::make_unique<Seat[]>(size);
  Team team{.kernel = reinterpret_cast<CpuKernel>(launch.function),
            .arguments = launch.arguments.data(),
            .pieces = Pieces(launch.tasks, size),
            .seats = size > few ? many_seats.get() : few_seats,
            .size = size,
            .float_mode = {}};
  fegetmode(&team.float_mode);
  for (int index = 0; index < size; ++index) {
    team.seats[index].share.assign(team.pieces.first_of(index), team.pieces.first_of(index + 1));
    team.seats[index].team = &team;
  }
  lead(team, workers);
}

}  // namespace kiln::backend::cpu
