#pragma once

#include <atomic>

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
  /// For the host, with which it is then shared.
  void* native() const override;
  /// For kiln itself.
  CUstream handle() const { return handle_; }
  /// The host has the handle, and so may capture the stream. Other streams are spared the question.
  void share_with_host() const { is_known_to_host_ = true; }

  /// A graph of the host's keeps its addresses for as long as it likes, and kiln cannot know how long that
  /// is. So whatever takes memory from kiln's caches, or tells them when it is free, is refused during such a
  /// capture. `action` completes "cannot ...".
  void refuse_in_hosts_capture(const char* action) const;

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
  mutable std::atomic<bool> is_known_to_host_ = false;
  std::shared_ptr<const FaultWord> fault_;
  std::mutex watched_mutex_;
  std::vector<std::shared_ptr<const FaultWord>> watched_;
};

}  // namespace kiln::backend::cuda
