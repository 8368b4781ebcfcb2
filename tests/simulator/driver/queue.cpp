#include "driver/queue.h"

#include <algorithm>
#include <thread>

#include "driver/capture.h"

namespace sim {
namespace {

// A real queue is bounded too; a submission beyond it waits.
constexpr uint64_t max_queued = 4096;
constexpr int polls_before_progress = 2;

void run(Context& context, const Action& action) {
  if (!action || context.fault != CUDA_SUCCESS) return;
  driver().running = &context;
  try {
    action();
  } catch (const Violation& violation) {
    report(violation.what());
    context.fault = violation.code == CUDA_ERROR_INVALID_VALUE ? CUDA_ERROR_ILLEGAL_ADDRESS : violation.code;
  }
  driver().running = nullptr;
}

void finish(const Ticket& ticket) {
  Stream& stream = *ticket.stream;
  while (stream.finished < ticket.count) {
    const Stream::Work work = std::move(stream.queue.front());
    stream.queue.pop_front();
    for (const Ticket& earlier : work.after) finish(earlier);
    run(stream.context, work.action);
    ++stream.finished;
  }
}

/// The legacy stream and the blocking streams wait for each other.
void add_implicit_order(const std::shared_ptr<Stream>& stream, std::vector<Ticket>& after) {
  const auto wait_if_busy = [&](const std::shared_ptr<Stream>& other) {
    if (other->finished < other->submitted) after.push_back({other, other->submitted});
  };
  if (stream != stream->context.legacy_stream) {
    if (stream->blocking) wait_if_busy(stream->context.legacy_stream);
    return;
  }
  for (const auto& other : stream->context.streams) {
    if (!other->blocking) continue;
    if (other->capture) {
      spoil(*other->capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
            "the legacy stream is used while a blocking stream is captured");
    }
    wait_if_busy(other);
  }
}

}  // namespace

std::shared_ptr<Stream> new_stream(Context& context, bool blocking) {
  std::erase_if(context.streams,
                [](const auto& stream) { return stream->destroyed && stream->queue.empty(); });
  return context.streams.emplace_back(std::make_shared<Stream>(context, blocking));
}

std::shared_ptr<Stream> stream_of(Context& current, CUstream handle) {
  if (handle == nullptr || handle == CU_STREAM_LEGACY) return current.legacy_stream;
  if (handle != CU_STREAM_PER_THREAD) return Streams::get(handle);
  static auto& per_thread = *new std::map<std::pair<Context*, std::thread::id>, std::shared_ptr<Stream>>;
  auto& stream = per_thread[{&current, std::this_thread::get_id()}];
  if (!stream) stream = new_stream(current, true);
  return stream;
}

Ticket submit(const std::shared_ptr<Stream>& stream, Action action, std::vector<Ticket> after) {
  check_usable(stream->context);
  if (stream->capture) {
    add_node(*stream, std::move(action));
    return {stream, 0};
  }
  add_implicit_order(stream, after);
  static uint64_t clock = 0;
  stream->last_use = ++clock;
  stream->queue.push_back({std::move(action), std::move(after)});
  if (++stream->submitted > max_queued) finish({stream, stream->submitted - max_queued});
  return {stream, stream->submitted};
}

Ticket tail_of(const std::shared_ptr<Stream>& stream) {
  std::vector<Ticket> after;
  if (stream == stream->context.legacy_stream) add_implicit_order(stream, after);
  return after.empty() ? Ticket{stream, stream->submitted} : submit(stream, {});
}

void wait_for(const Ticket& ticket) {
  ++driver().counters.synchronizations;
  finish(ticket);
  check_usable(ticket.stream->context);
}

void poll(const Ticket& ticket, int& polls) {
  if (ticket.stream->finished < ticket.count && polls++ < polls_before_progress) answer(CUDA_ERROR_NOT_READY);
  polls = 0;
  finish(ticket);
  check_usable(ticket.stream->context);
}

void finish_all(Context& context) {
  std::vector<std::shared_ptr<Stream>> streams = context.streams;
  streams.push_back(context.legacy_stream);
  // The stream that was used last goes first: the order that a program is least likely to rely on.
  std::sort(streams.begin(), streams.end(),
            [](const auto& a, const auto& b) { return a->last_use > b->last_use; });
  for (const auto& stream : streams) finish({stream, stream->submitted});
}

}  // namespace sim
