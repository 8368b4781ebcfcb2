#pragma once

// From a convolution to one of cuDNN's engines. It needs no device, so tests can plan for one that is absent.

#include <memory>
#include <mutex>
#include <string>

#include "backends/convolution.h"
#include "backends/cuda/cudnn_library.h"

namespace kiln::backend::cuda::cudnn {

/// All that the choice of an engine depends on.
struct Problem {
  Convolution convolution;
  /// In bytes: of the input, the weight and the output.
  std::array<std::int64_t, 3> alignments{};
  bool allows_tf32 = false;

  friend bool operator==(const Problem&, const Problem&) = default;
};

Problem problem_of(const Convolution& convolution, const ConvolutionData& data, bool allows_tf32);

/// The GPU to plan for: a handle's, or else one that is only described.
struct Site {
  cudnnHandle_t handle = nullptr;
  const Descriptor* properties = nullptr;
  /// Asked only about an engine that calls cuBLASLt.
  bool (*has_cublaslt)() = nullptr;
};

/// Which engines a search may take.
struct Limits {
  /// A place in the list of the heuristics' engines followed by the fallback's.
  std::int64_t first_rank = 0;
  std::int64_t workspace_bytes = INT64_MAX;
};

class Plan {
 public:
  /// The first engine that is exact enough, compiles nothing and accepts the problem. Null if there is none,
  /// and then the reason is put in `why`.
  static std::unique_ptr<Plan> find(const Problem& problem, const Site& site, const Limits& limits = {},
                                    std::string* why = nullptr);

  const Problem& problem() const { return problem_; }
  std::int64_t rank() const { return rank_; }
  std::int64_t workspace_bytes() const { return workspace_bytes_; }
  /// For tests.
  const Descriptor& engine() const { return parts_.back(); }

  /// Queues the convolution on the handle's stream. Throws `Refusal`.
  void run(cudnnHandle_t handle, const ConvolutionData& data, void* workspace);

 private:
  Plan(const Problem& problem, Descriptor plan);

  Problem problem_;
  /// What the plan was made from, which cuDNN may still refer to.
  std::vector<Descriptor> parts_;
  Descriptor plan_;
  std::int64_t rank_ = 0;
  std::int64_t workspace_bytes_ = 0;
  /// Some engines keep a call's arguments in the plan, so two threads must not be in it at once.
  std::mutex mutex_;
};

}  // namespace kiln::backend::cuda::cudnn
