#pragma once

#include "driver/queue.h"

namespace sim {

/// Adds work to the graph that a stream is captured into.
void add_node(Stream& stream, Action action);

/// Makes a stream wait for captured nodes, which draws it into their capture.
void join_capture(const std::shared_ptr<Stream>& stream, const std::shared_ptr<Capture>& capture,
                  const std::set<size_t>& nodes);

/// Invalidates a capture and refuses the call.
[[noreturn]] void spoil(Capture& capture, CUresult code, const char* reason);

/// Refuses a call that cannot be captured, if this stream is.
void forbid_if_captured(const Stream& stream);

/// Refuses a call that is unsafe beside a capture, such as an allocation, as far as the capture modes ask for
/// it.
void forbid_during_capture();

}  // namespace sim
