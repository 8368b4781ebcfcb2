// Streams, events and host functions.
#include <chrono>

#include "driver/capture.h"
#include "driver/queue.h"

using namespace sim;

namespace {

struct Event {
  using Time = std::chrono::steady_clock::time_point;

  const Context* context = nullptr;
  bool timed = false;
  std::optional<Ticket> recorded;
  std::shared_ptr<Time> time;
  int polls = 0;
  std::shared_ptr<Capture> capture;  ///< if it was last recorded in one
  std::set<size_t> nodes;
};

using Events = Handles<CUevent, Event>;

Event& event_for_host(CUevent handle) {
  Event& event = *Events::get(handle);
  if (event.capture)
    spoil(*event.capture, CUDA_ERROR_CAPTURED_EVENT, "the event was last recorded in a capture");
  forbid_during_capture();
  return event;
}

std::shared_ptr<Stream> stream_for_host(Context& context, CUstream handle) {
  auto stream = stream_of(context, handle);
  forbid_if_captured(*stream);
  forbid_during_capture();
  return stream;
}

}  // namespace

CUresult cuStreamCreate(CUstream* handle, unsigned int flags) {
  return call_in_context(__func__, [&](Context& context) {
    result(handle) = Streams::add(new_stream(context, (flags & CU_STREAM_NON_BLOCKING) == 0));
  });
}

CUresult cuStreamCreateWithPriority(CUstream* handle, unsigned int flags, int /*priority*/) {
  return cuStreamCreate(handle, flags);
}

CUresult cuStreamDestroy(CUstream handle) {
  return call_in_context(__func__, [&](Context&) {
    forbid_if_captured(*Streams::get(handle));
    Streams::get(handle)->destroyed = true;
    Streams::remove(handle);
  });
}

CUresult cuStreamGetCtx(CUstream handle, CUcontext* owner) {
  return call_in_context(
      __func__, [&](Context& context) { result(owner) = stream_of(context, handle)->context.handle; });
}

CUresult cuStreamGetFlags(CUstream handle, unsigned int* flags) {
  return call_in_context(__func__, [&](Context& context) {
    result(flags) = stream_of(context, handle)->blocking ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING;
  });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return call_in_context(__func__,
                         [&](Context& context) { wait_for(tail_of(stream_for_host(context, handle))); });
}

CUresult cuStreamQuery(CUstream handle) {
  return call_in_context(__func__, [&](Context& context) {
    const auto stream = stream_for_host(context, handle);
    poll(tail_of(stream), stream->polls);
  });
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event_handle, unsigned int flags) {
  return call_in_context(__func__, [&](Context& context) {
    if (flags != 0) refuse(CUDA_ERROR_NOT_SUPPORTED, "flags are not simulated");
    const auto stream = stream_of(context, handle);
    const Event& event = *Events::get(event_handle);
    if (event.capture) return join_capture(stream, event.capture, event.nodes);
    if (!event.recorded) return;
    if (stream->capture) {
      spoil(*stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
            "the event was recorded outside the capture");
    }
    submit(stream, {}, {*event.recorded});
  });
}

CUresult cuLaunchHostFunc(CUstream handle, CUhostFn function, void* data) {
  return call_in_context(
      __func__, [&](Context& context) { submit(stream_of(context, handle), [=] { function(data); }); });
}

CUresult cuEventCreate(CUevent* handle, unsigned int flags) {
  return call_in_context(__func__, [&](Context& context) {
    const auto event = std::make_shared<Event>();
    event->context = &context;
    event->timed = (flags & CU_EVENT_DISABLE_TIMING) == 0;
    result(handle) = Events::add(event);
  });
}

CUresult cuEventDestroy(CUevent handle) {
  return call_in_context(__func__, [&](Context&) { Events::remove(handle); });
}

CUresult cuEventRecord(CUevent handle, CUstream stream_handle) {
  return call_in_context(__func__, [&](Context& context) {
    Event& event = *Events::get(handle);
    const auto stream = stream_of(context, stream_handle);
    if (event.context != &stream->context) {
      refuse(CUDA_ERROR_INVALID_HANDLE, "the event and the stream belong to different contexts");
    }
    event.capture = stream->capture;
    event.nodes = stream->last_nodes;
    event.polls = 0;
    if (event.capture) return;
    event.time = std::make_shared<Event::Time>();
    event.recorded = submit(stream, [time = event.time] { *time = std::chrono::steady_clock::now(); });
  });
}

CUresult cuEventQuery(CUevent handle) {
  return call_in_context(__func__, [&](Context&) {
    Event& event = event_for_host(handle);
    if (event.recorded) poll(*event.recorded, event.polls);
  });
}

CUresult cuEventSynchronize(CUevent handle) {
  return call_in_context(__func__, [&](Context&) {
    const Event& event = event_for_host(handle);
    if (event.recorded) wait_for(*event.recorded);
  });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return call_in_context(__func__, [&](Context&) {
    const auto time_of = [](CUevent handle) {
      const Event& event = event_for_host(handle);
      if (!event.timed || !event.recorded) refuse(CUDA_ERROR_INVALID_HANDLE, "the event holds no time");
      if (event.recorded->stream->finished < event.recorded->count) answer(CUDA_ERROR_NOT_READY);
      return *event.time;
    };
    result(milliseconds) = std::chrono::duration<float, std::milli>(time_of(end) - time_of(start)).count();
  });
}
