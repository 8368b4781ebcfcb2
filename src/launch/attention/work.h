#pragma once

// One use of attention, as each device's launcher sees it.

#include "launch/attention.h"
#include "launch/call.h"
#include "templates/arguments/attention.h"

namespace kiln::launch {

/// The kernels that serve every shape on both devices.
extern const Definition attention_definition;
extern const Definition attention_backward_definition;

/// The side of the plain GPU kernels' tiles.
inline constexpr std::int64_t plain_attention_tile = 64;
/// The columns of a result that one of their blocks sums, as far as the registers go.
constexpr std::int64_t plain_attention_span(DType dtype) { return dtype == float64 ? 64 : 128; }

/// What it is given must outlive it.
class AttentionWork {
 public:
  AttentionWork(const Attention& attention, const AttentionResults& results);
  AttentionWork(const Attention& attention, const AttentionResults& results, const Tensor& grad_output,
                const AttentionGradients& gradients);

  bool is_backward() const { return gradients_ != nullptr; }
  DType dtype() const { return dtype_; }
  Device device() const { return device_; }
  /// The key heads of the whole batch.
  std::int64_t heads() const { return arguments.batch * arguments.key_heads; }
  bool gives(std::int64_t results) const { return (arguments.gives & results) != 0; }

  /// Shares out tiles of keys where `tasks` are fewer than `wanted`. Returns the scratch that this needs.
  std::int64_t split_keys(std::int64_t tasks, std::int64_t wanted, std::int64_t tile);
  /// In elements of the dtype that computes.
  void allocate_scratch(std::int64_t size);
  void run(const Definition& definition, templates::AttentionPass pass, const Geometry& geometry);

  templates::AttentionArguments arguments{};

 private:
  const Attention& attention_;
  const AttentionResults& results_;
  const Tensor* grad_output_ = nullptr;
  const AttentionGradients* gradients_ = nullptr;
  DType dtype_;
  Device device_;
  Tensor mask_bytes_;
  /// Stands in for the random sequence's words.
  Tensor no_word_;
  Tensor scratch_;
};

void run_attention_on_cpu(AttentionWork& work);
void run_attention_on_cuda(AttentionWork& work);

}  // namespace kiln::launch
