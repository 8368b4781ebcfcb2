#include "model/segment_graph.h"

#include "launch/call.h"

namespace kiln::model {

SegmentGraph::SegmentGraph(std::shared_ptr<const Segment> segment) : segment_(std::move(segment)) {
  const schedule::Plan& plan = segment_->plan();
  std::vector<schedule::Binding> bindings;
  for (const int buffer : segment_->bound_buffers()) {
    memory_.push_back(allocate("forward", plan.recording.buffers[buffer].bytes, uint8, plan.device()));
    bindings.push_back({buffer, impl(memory_.back()).storage});
  }
  launches_ = keep_launches(plan, bindings);
}

SegmentGraph::~SegmentGraph() {
  try {
    if (last_run_) last_run_->wait();
  } catch (const Error&) {
    return;  // A context that has failed runs nothing more.
  }
}

void SegmentGraph::run(std::span<const schedule::Binding> bindings, std::size_t arrivals) {
  backend::Stream& stream = backend::current_stream(launches_->device());
  if (last_run_ && last_stream_ != &stream) stream.wait_for(*last_run_);
  for (std::size_t i = 0; i < arrivals; ++i) launch::transfer(memory_[i], launch::hold(*bindings[i].storage));
  launches_->replay();
  for (std::size_t i = arrivals; i < bindings.size(); ++i)
    launch::transfer(launch::hold(*bindings[i].storage), memory_[i]);
  last_run_ = stream.mark(false);
  last_stream_ = &stream;
}

}  // namespace kiln::model
