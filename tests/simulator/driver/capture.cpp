// Stream capture and graphs.
#include "driver/capture.h"

#include <thread>
#include <utility>

namespace sim {

struct Graph {
  struct Node {
    Action action;
    std::set<size_t> after;
  };

  std::vector<Node> nodes;
};

struct Capture {
  Graph graph;
  std::vector<std::shared_ptr<Stream>> streams;  ///< the first is where it began; none once it has ended
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::thread::id thread = std::this_thread::get_id();
  bool invalidated = false;
};

namespace {

struct Executable {
  std::shared_ptr<const std::vector<Action>> actions;
  Context* context;
  std::optional<Ticket> last_launch;
};

using Graphs = Handles<CUgraph, Graph>;
using Executables = Handles<CUgraphExec, Executable>;

thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

std::set<Capture*>& running_captures() {
  static auto& all = *new std::set<Capture*>;
  return all;
}

bool reaches_every_node(const Graph& graph, const std::set<size_t>& last_nodes) {
  std::set<size_t> reached = last_nodes;
  for (size_t node = graph.nodes.size(); node-- > 0;) {
    if (!reached.contains(node)) return false;
    reached.insert(graph.nodes[node].after.begin(), graph.nodes[node].after.end());
  }
  return true;
}

/// Of the nodes that are ready, the one captured last runs first, so that a missing dependency shows.
std::vector<Action> in_adverse_order(const Graph& graph) {
  std::vector<size_t> waiting_for(graph.nodes.size());
  std::vector<std::vector<size_t>> followers(graph.nodes.size());
  std::set<size_t, std::greater<>> ready;
  for (size_t node = 0; node < graph.nodes.size(); ++node) {
    waiting_for[node] = graph.nodes[node].after.size();
    for (const size_t earlier : graph.nodes[node].after) followers[earlier].push_back(node);
    if (waiting_for[node] == 0) ready.insert(node);
  }
  std::vector<Action> actions;
  while (!ready.empty()) {
    const size_t node = ready.extract(ready.begin()).value();
    if (graph.nodes[node].action) actions.push_back(graph.nodes[node].action);
    for (const size_t follower : followers[node]) {
      if (--waiting_for[follower] == 0) ready.insert(follower);
    }
  }
  return actions;
}

}  // namespace

void add_node(Stream& stream, Action action) {
  if (stream.capture->invalidated) answer(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  auto& nodes = stream.capture->graph.nodes;
  nodes.push_back({std::move(action), std::move(stream.last_nodes)});
  stream.last_nodes = {nodes.size() - 1};
}

void join_capture(const std::shared_ptr<Stream>& stream, const std::shared_ptr<Capture>& capture,
                  const std::set<size_t>& nodes) {
  if (capture->streams.empty())
    refuse(CUDA_ERROR_INVALID_VALUE, "the event was recorded in a capture that has ended");
  if (stream == stream->context.legacy_stream) {
    spoil(*capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the legacy stream cannot join a capture");
  }
  if (!stream->capture) {
    stream->capture = capture;
    capture->streams.push_back(stream);
  }
  if (stream->capture != capture)
    spoil(*stream->capture, CUDA_ERROR_STREAM_CAPTURE_MERGE, "the event is another capture's");
  stream->last_nodes.insert(nodes.begin(), nodes.end());
}

void spoil(Capture& capture, CUresult code, const char* reason) {
  capture.invalidated = true;
  refuse(code, "{}", reason);
}

void forbid_if_captured(const Stream& stream) {
  if (stream.capture)
    spoil(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "this cannot be captured");
}

void forbid_during_capture() {
  if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  for (Capture* capture : running_captures()) {
    const bool own =
        capture->thread == std::this_thread::get_id() && capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    if (own ||
        (capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL)) {
      spoil(*capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "not permitted while a stream is captured");
    }
  }
}

}  // namespace sim

using namespace sim;

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return call(__func__, [&] { std::swap(result(mode), thread_mode); });
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return call_in_context(__func__, [&](Context& context) {
    const auto stream = stream_of(context, handle);
    if (stream == context.legacy_stream)
      refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the legacy stream cannot be captured");
    if (stream->capture) refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is captured already");
    stream->capture = std::make_shared<Capture>();
    stream->capture->streams = {stream};
    stream->capture->mode = mode;
    running_captures().insert(stream->capture.get());
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  return call_in_context(__func__, [&](Context& context) {
    result(graph) = nullptr;
    const auto stream = stream_of(context, handle);
    const auto capture = stream->capture;
    if (!capture) refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is not captured");
    if (capture->streams[0] != stream)
      spoil(*capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "it began on another stream");
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED && capture->thread != std::this_thread::get_id()) {
      spoil(*capture, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "it began on another thread");
    }
    const auto captured = std::make_shared<Graph>(std::move(capture->graph));
    const bool joined = reaches_every_node(*captured, stream->last_nodes);
    running_captures().erase(capture.get());
    for (const auto& member : std::exchange(capture->streams, {})) {
      member->capture.reset();
      member->last_nodes.clear();
    }
    if (capture->invalidated) answer(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    if (!joined) refuse(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "work on another stream has not been joined");
    *graph = Graphs::add(captured);
  });
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus* status) {
  return call_in_context(__func__, [&](Context& context) {
    const auto capture = stream_of(context, handle)->capture;
    result(status) = CU_STREAM_CAPTURE_STATUS_NONE;
    if (capture)
      *status = capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  });
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  return call(__func__, [&] {
    if (nodes != nullptr) refuse(CUDA_ERROR_NOT_SUPPORTED, "only the number of nodes is simulated");
    result(count) = Graphs::get(graph)->nodes.size();
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return call(__func__, [&] { Graphs::remove(graph); });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* handle, CUgraph graph, unsigned long long /*flags*/) {
  return call_in_context(__func__, [&](Context& context) {
    const auto actions = std::make_shared<const std::vector<Action>>(in_adverse_order(*Graphs::get(graph)));
    result(handle) =
        Executables::add(std::make_shared<Executable>(Executable{actions, &context, std::nullopt}));
  });
}

CUresult cuGraphUpload(CUgraphExec handle, CUstream stream) {
  return call_in_context(__func__, [&](Context& context) {
    Executables::get(handle);
    forbid_if_captured(*stream_of(context, stream));
  });
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream_handle) {
  return call_in_context(__func__, [&](Context& context) {
    Executable& executable = *Executables::get(handle);
    const auto stream = stream_of(context, stream_handle);
    if (executable.context != &stream->context)
      refuse(CUDA_ERROR_INVALID_VALUE, "the graph is another context's");
    forbid_if_captured(*stream);
    ++driver().counters.graph_launches;
    // Launches of one graph never overlap, even on different streams.
    std::vector<Ticket> after;
    if (executable.last_launch) after.push_back(*executable.last_launch);
    const auto replay = [actions = executable.actions] {
      for (const Action& action : *actions) action();
    };
    executable.last_launch = submit(stream, replay, after);
  });
}

CUresult cuGraphExecDestroy(CUgraphExec handle) {
  return call_in_context(__func__, [&](Context&) { Executables::remove(handle); });
}
