#include "backends/memory/deferred.h"

#include <algorithm>
#include <atomic>
#include <list>
#include <vector>

#include "backends/backend.h"
#include "jit/fork_safe_mutex.h"

namespace kiln::backend {
namespace {

struct Deferred {
  std::vector<std::unique_ptr<Event>> events;
  std::function<void()> done;

  bool is_due() const {
    try {
      return std::all_of(events.begin(), events.end(), [](const auto& event) { return event->reached(); });
    } catch (const std::exception&) {
      return true;  // A context that has failed runs nothing more.
    }
  }
};

std::atomic<bool> any_waiting{false};

std::list<Deferred>& waiting() {
  static auto* const callbacks = new std::list<Deferred>;
  return *callbacks;
}

}  // namespace

void run_after_queued_work(std::span<Stream* const> streams, std::function<void()> done) noexcept {
  Deferred callback{{}, std::move(done)};
  for (Stream* stream : streams) {
    try {
      callback.events.push_back(stream->mark(false));
    } catch (const std::exception&) {
      continue;  // Nor does a driver that is shutting down.
    }
  }
  if (callback.is_due()) return callback.done();
  const std::lock_guard lock(jit::fork_safe_mutex<Deferred>());
  waiting().push_back(std::move(callback));
  any_waiting = true;
}

void run_finished_callbacks() noexcept {
  if (!any_waiting.load(std::memory_order_relaxed)) return;
  std::list<Deferred> due;
  {
    const std::lock_guard lock(jit::fork_safe_mutex<Deferred>());
    for (auto next = waiting().begin(); next != waiting().end();) {
      const auto callback = next++;
      if (callback->is_due()) due.splice(due.end(), waiting(), callback);
    }
    any_waiting = !waiting().empty();
  }
  for (const Deferred& callback : due) callback.done();
}

}  // namespace kiln::backend
