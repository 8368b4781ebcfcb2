#pragma once

#include "driver/state.h"

namespace sim {

struct Capture;

/// May be empty, for work that only waits.
using Action = std::function<void()>;

/// Stands for the first `count` pieces of work on a stream.
struct Ticket {
  std::shared_ptr<Stream> stream;
  uint64_t count = 0;
};

/// Work stays queued until something waits for it, so that a missing wait gives a wrong answer.
struct Stream {
  struct Work {
    Action action;
    std::vector<Ticket> after;
  };

  Stream(Context& owner, bool is_blocking) : context(owner), blocking(is_blocking) {}

  Context& context;
  bool blocking;  ///< ordered with the legacy stream
  bool destroyed = false;
  std::deque<Work> queue;
  uint64_t submitted = 0;
  uint64_t finished = 0;
  uint64_t last_use = 0;
  int polls = 0;
  std::shared_ptr<Capture> capture;
  std::set<size_t> last_nodes;  ///< of the capture: what the next one depends on
};

using Streams = Handles<CUstream, Stream>;

/// The stream with this handle, which may be one of the default streams of the current context.
std::shared_ptr<Stream> stream_of(Context& current, CUstream handle);
std::shared_ptr<Stream> new_stream(Context& context, bool blocking);

/// Queues work, or adds it to the graph that the stream is captured into.
Ticket submit(const std::shared_ptr<Stream>& stream, Action action, std::vector<Ticket> after = {});

/// Stands for all that work submitted now would wait for.
Ticket tail_of(const std::shared_ptr<Stream>& stream);

/// Runs the work of a ticket and what it depends on, and nothing else. Counts as a synchronisation.
void wait_for(const Ticket& ticket);

/// Answers "not ready" the first times that it is asked, then runs the work, so that a polling loop ends.
void poll(const Ticket& ticket, int& polls);

void finish_all(Context& context);

}  // namespace sim
