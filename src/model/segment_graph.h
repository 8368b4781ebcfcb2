#pragma once

#include "model/segment.h"

namespace kiln::model {

/// A segment as one CUDA graph. That needs fixed addresses, so it has memory of its own for what arrives and
/// what leaves, and copies both. One thread at a time may run it.
class SegmentGraph {
 public:
  explicit SegmentGraph(std::shared_ptr<const Segment> segment);
  /// Waits for the last run.
  ~SegmentGraph();
  SegmentGraph(const SegmentGraph&) = delete;
  SegmentGraph& operator=(const SegmentGraph&) = delete;

  const Segment* segment() const { return segment_.get(); }
  /// The first `arrivals` of the bindings are read, and the others written.
  void run(std::span<const schedule::Binding> bindings, std::size_t arrivals);

 private:
  std::shared_ptr<const Segment> segment_;
  std::vector<Tensor> memory_;
  std::unique_ptr<backend::CaptureStream> launches_;
  std::unique_ptr<backend::Event> last_run_;
  const backend::Stream* last_stream_ = nullptr;
};

}  // namespace kiln::model
