#pragma once

// The two sides of an offer. See Note [Seats] in pool.h.

#include <atomic>
#include <cfenv>
#include <cstdint>

#include "backends/backend.h"
#include "backends/cpu/pool/shares.h"
#include "backends/cpu/pool/waiting.h"

namespace kiln::backend::cpu {

struct Team;
class Worker;

/// Two cache lines, since processors fetch them in pairs.
inline constexpr int apart = 128;

struct alignas(apart) Seat {
  enum State : std::uint32_t { open, awaited, left };

  Share share;
  Futex state;
  const Team* team;
  /// To whom it was offered.
  Worker* worker;
};

/// One launch in flight. It lives on the caller's stack.
struct alignas(apart) Team {
  CpuKernel kernel;
  const std::uint64_t* arguments;
  Pieces pieces;
  Seat* seats;
  int size;
  /// The caller's rounding and treatment of subnormals: a result must not depend on who claims its task.
  femode_t float_mode;

  /// Does the seat's share and then what is left of the others, and calls `after_chunk` as it goes.
  template <class Action>
  void work(const Seat& own, const Action& after_chunk) const {
    int index = static_cast<int>(&own - seats);
    for (int visited = 0; visited < size; ++visited) {
      for (Chunk chunk; seats[index].share.claim(visited == 0, pieces, chunk); after_chunk())
        kernel(arguments, chunk.begin, chunk.end);
      if (++index == size) index = 0;
    }
  }
};

/// It has no destructor and its thread never ends, so it still serves the destructors of static objects.
class alignas(apart) Worker {
 public:
  /// Returns false if the system has no thread to give.
  bool start();
  /// In a forked child, which has none of the threads.
  void forget();

  /// Whether it has lately had to share its core.
  bool is_resting() const {
    const double until = rests_until_.load(std::memory_order_relaxed);
    return until != 0 && jit::seconds_now() < until;
  }
  /// Returns false if the worker has another seat or offer.
  bool offer(Seat& seat, int callers_core);
  /// Withdraws the offer, or else waits until the worker has left the seat.
  void dismiss(Seat& seat);

 private:
  [[noreturn]] void serve();

  /// Null while the worker is free.
  std::atomic<Seat*> offered_{nullptr};
  Futex is_asleep_{0};
  std::atomic<int> core_{0};
  std::atomic<int> callers_core_{0};
  std::atomic<double> rests_until_{0};
  double spin_seconds_ = 0;
};

}  // namespace kiln::backend::cpu
