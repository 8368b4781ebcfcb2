#pragma once

#include "backends/cuda/gpu.h"

namespace kiln::backend::cuda {

class CudaStream final : public Stream {
 public:
  CudaStream(Gpu& gpu, CUstream handle);

  void submit(const Launch& launch) override;
  void submit(const Copy& copy) override;
  void submit(const Callback& call) override;
  void synchronize() override;
  bool is_idle() override;
  std::unique_ptr<Event> mark(bool timed) override;
  void wait_for(const Event& event) override;
  void* native() const override { return handle_; }

  /// The next `synchronize` also throws a fault from this word, which a graph just launched here writes.
  void watch(const std::shared_ptr<const FaultWord>& word);

 private:
  /// Queues a copy whose host side, if it has one, is pinned.
  void queue(const Copy& copy);
  void copy_from_peer(const Copy& copy);
  void upload_pageable(const Copy& copy);
  void download_pageable(const Copy& copy);

  Gpu& gpu_;
  CUstream handle_;
  std::shared_ptr<const FaultWord> fault_;
  std::mutex watched_mutex_;
  std::vector<std::shared_ptr<const FaultWord>> watched_;
};

}  // namespace kiln::backend::cuda
