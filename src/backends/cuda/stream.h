#pragma once

#include "backends/cuda/gpu.h"

namespace kiln::backend::cuda {

class CudaStream final : public Stream {
 public:
  /// The caller holds the GPU's `streams_mutex`.
  CudaStream(Gpu& gpu, CUstream handle);

  void submit(const Launch& launch) override;
  void submit(const Copy& copy) override;
  void submit(const Call& call) override;
  void synchronize() override;
  bool is_idle() override;
  std::unique_ptr<Event> mark(bool timed) override;
  void wait_for(const Event& event) override;
  void* native() const override { return handle_; }

 private:
  /// Queues a copy whose host side, if it has one, is pinned.
  void queue(const Copy& copy);
  void copy_from_peer(const Copy& copy);
  void upload_pageable(const Copy& copy);
  void download_pageable(const Copy& copy);

  Gpu& gpu_;
  CUstream handle_;
  /// The fault word as the host addresses it. It is pinned memory, so reading it takes no copy.
  std::uint32_t* host_fault_word_ = nullptr;
};

}  // namespace kiln::backend::cuda
