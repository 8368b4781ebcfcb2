// oneDNN's float32 convolutions.

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <map>

#include "backends/cpu/interface.h"
#include "backends/cpu/onednn.h"
#include "backends/memory/allocator.h"
#include "backends/memory/source.h"
#include "jit/fork_safe_mutex.h"
#include "kiln/error.h"

namespace kiln::backend::cpu {
namespace {

using onednn::Layout;
using onednn::Primitive;
using onednn::Slot;
using Sizes = std::vector<std::int64_t>;

/// The cache starts again at this size, so that ever new shapes do not fill the memory with code.
constexpr std::size_t max_plans = 1024;

// Three of anything are the input's, the weight's and the output's.
constexpr int input = 0;
constexpr int weight = 1;
constexpr int output = 2;

std::array<Slot, 3> slots_of(ConvolutionPass pass) {
  if (pass == ConvolutionPass::forward) return {Slot::source, Slot::weights, Slot::destination};
  if (pass == ConvolutionPass::input_gradient)
    return {Slot::source_gradient, Slot::weights, Slot::destination_gradient};
  return {Slot::source, Slot::weights_gradient, Slot::destination_gradient};
}

int result_of(ConvolutionPass pass) {
  if (pass == ConvolutionPass::forward) return output;
  return pass == ConvolutionPass::input_gradient ? input : weight;
}

/// A weight's groups are a leading dimension of their own.
std::array<Sizes, 3> sizes_of(const Convolution& c) {
  Sizes weights{c.out_channels / c.groups, c.in_channels / c.groups, c.kernel[0], c.kernel[1]};
  if (c.groups > 1) weights.insert(weights.begin(), c.groups);
  return {Sizes{c.batch, c.in_channels, c.input[0], c.input[1]}, weights,
          Sizes{c.batch, c.out_channels, c.output[0], c.output[1]}};
}

/// The last three dimensions are the channels, the rows and the columns.
Sizes dense_strides(const Sizes& sizes, bool is_channels_last) {
  Sizes strides(sizes.size(), 1);
  for (std::size_t d = sizes.size() - 1; d > 0; --d) strides[d - 1] = strides[d] * sizes[d];
  if (!is_channels_last) return strides;
  const std::size_t channels = sizes.size() - 3;
  strides[channels] = 1;
  strides[channels + 1] = sizes[channels + 2] * sizes[channels];
  strides[channels + 2] = sizes[channels];
  return strides;
}

/// The library's kernels hold sizes and offsets in 32 bits, and may pad the channels.
bool fits_32_bits(const Convolution& c) {
  const std::int64_t most_elements = INT32_MAX / sizeof(float) / 2;
  for (const Sizes& sizes : sizes_of(c)) {
    std::int64_t count = 1;
    for (const std::int64_t size : sizes) count *= size;
    if (count > most_elements) return false;
  }
  return true;
}

/// Whether it is of a class that tests/onednn sweeps against kiln's own kernel. Outside these, version 2.6 is
/// silently wrong at least for the weight's gradient of a strided 1x1 convolution with few channels and, with
/// AVX-512, of a strided and dilated one. The classes are the same for every version and processor.
bool is_swept(const Convolution& c) {
  constexpr std::int64_t max_kernel = 32;
  constexpr std::int64_t max_dilation = 36;
  const bool is_strided = c.stride != Extent{1, 1};
  const bool is_dilated = c.dilation != Extent{1, 1};
  if (is_dilated && (is_strided || c.pass == ConvolutionPass::weight_gradient)) return false;
  for (int axis = 0; axis < 2; ++axis) {
    const std::int64_t kernel = c.kernel[axis];
    if (kernel > max_kernel || c.dilation[axis] > max_dilation || c.stride[axis] > kernel) return false;
    if (c.padding[axis] > (is_strided ? kernel / 2 : c.dilation[axis] * (kernel - 1))) return false;
  }
  return true;
}

/// 0 for a reference loop, which kiln's own kernel beats; 1 for a product of unfolded images; else 2.
int quality_of(const Primitive& primitive) {
  if (!primitive) return 0;
  const std::string_view name = primitive.implementation();
  if (name.find("ref") != std::string_view::npos) return 0;
  return name.find(":gemm") != std::string_view::npos || name.starts_with("gemm") ? 1 : 2;
}

/// The primitives of one convolution and thread count, and the places of their buffers in one workspace.
class Plan {
 public:
  /// Null if the library has nothing quick.
  static std::shared_ptr<const Plan> make(const Convolution& convolution) {
    auto plan = std::make_shared<Plan>();
    return plan->prepare(convolution) ? plan : nullptr;
  }

  /// Whether a run allocates more than a few descriptors.
  bool allocates() const { return quality_of(convolution_) == 1; }
  std::size_t workspace_bytes() const { return buffer_bytes_ + scratchpad_bytes_; }

  void run(const ConvolutionData& data, char* workspace) const {
    void* const given[] = {data.input, data.weight, data.output};
    char* const scratchpad = workspace + buffer_bytes_;
    const auto reorder = [&](int i, void* from, void* to) {
      const onednn::Operand operands[] = {{Slot::source, from}, {Slot::destination, to}};
      reorders_[i].run(operands, scratchpad);
    };
    onednn::Operand operands[3];
    for (const int i : {input, weight, output}) {
      operands[i] = {slots_[i], reorders_[i] ? workspace + offsets_[i] : given[i]};
      if (reorders_[i] && i != result_) reorder(i, given[i], operands[i].data);
    }
    convolution_.run(operands, scratchpad);
    if (reorders_[result_]) reorder(result_, operands[result_].data, given[result_]);
  }

 private:
  bool prepare(const Convolution& c) {
    slots_ = slots_of(c.pass);
    result_ = result_of(c.pass);
    const std::array<Sizes, 3> sizes = sizes_of(c);
    Layout given[3];
    Layout free[3];
    for (const int i : {input, weight, output}) {
      given[i] = onednn::make_layout(sizes[i], dense_strides(sizes[i], c.channels_last));
      free[i] = onednn::make_layout(sizes[i], {});
      if (!given[i]) return false;
    }
    // The images as they are, unless layouts of the library's choosing bring a better kernel.
    convolution_ = Primitive::convolution(c, given[input], free[weight], given[output]);
    if (quality_of(convolution_) < 2) {
      const Primitive blocked = Primitive::convolution(c, free[input], free[weight], free[output]);
      if (quality_of(blocked) > quality_of(convolution_)) convolution_ = blocked;
    }
    if (quality_of(convolution_) == 0 || !compile(convolution_)) return false;

    for (const int i : {input, weight, output}) {
      const Layout wanted = convolution_.layout(slots_[i]);
      if (onednn::is_same(wanted, given[i])) continue;
      reorders_[i] =
          i == result_ ? Primitive::reorder(wanted, given[i]) : Primitive::reorder(given[i], wanted);
      if (!compile(reorders_[i])) return false;
      offsets_[i] = buffer_bytes_;
      buffer_bytes_ += round_up(onednn::bytes_of(wanted), 64);
    }
    return true;
  }

  /// The primitives run one after another, so they share a scratchpad.
  bool compile(Primitive& primitive) {
    if (!primitive.compile()) return false;
    scratchpad_bytes_ = std::max(scratchpad_bytes_, onednn::bytes_of(primitive.layout(Slot::scratchpad)));
    return true;
  }

  Primitive convolution_;
  std::array<Slot, 3> slots_{};
  int result_ = output;
  /// False for a tensor that is used where it lies.
  std::array<Primitive, 3> reorders_;
  std::array<std::size_t, 3> offsets_{};
  std::size_t buffer_bytes_ = 0;
  std::size_t scratchpad_bytes_ = 0;
};

/// A primitive gives wrong results with fewer threads than it was made for, as inside the host's own team.
int usable_threads() { return omp_in_parallel() != 0 ? 1 : std::min(cpu_threads(), omp_get_thread_limit()); }

/// Asks the system only when kiln has grown since the last answer, since asking takes some microseconds.
bool still_has_room() {
  static std::atomic<std::int64_t> grown_when_asked{-1};
  const std::int64_t grown = allocator().stats().system_allocations;
  if (grown == grown_when_asked.load(std::memory_order_relaxed)) return true;
  if (!onednn::make_room()) return false;
  grown_when_asked.store(grown, std::memory_order_relaxed);
  return true;
}

/// Users see it only from a graph's replay, when it is too late to fall back on a kernel.
struct NoRoom : OutOfMemoryError {
  NoRoom()
      : OutOfMemoryError("conv2d: too little memory is left for oneDNN; free tensors or use smaller ones") {}
};

/// A null plan remembers a refusal.
std::shared_ptr<const Plan> find_plan(const Convolution& convolution, int threads) {
  using Key = std::pair<Convolution, int>;
  static auto* const plans = new std::map<Key, std::shared_ptr<const Plan>>;
  const Key key{convolution, threads};
  {
    const std::lock_guard lock(jit::fork_safe_mutex<Plan>());
    if (const auto found = plans->find(key); found != plans->end()) return found->second;
  }
  std::shared_ptr<const Plan> plan;
  if (!onednn::make_room()) return nullptr;
  run_with_threads([&](void* /*native_stream*/) {
    omp_set_num_threads(threads);
    plan = Plan::make(convolution);
  });
  const std::lock_guard lock(jit::fork_safe_mutex<Plan>());
  if (plans->size() == max_plans) plans->clear();
  return plans->try_emplace(key, std::move(plan)).first->second;
}

}  // namespace

bool submit_convolution(Stream& stream, const Convolution& convolution, const ConvolutionData& data) {
  if (convolution.dtype != float32 || convolution.accumulates) return false;
  if (!is_swept(convolution) || !fits_32_bits(convolution) || !onednn::has_primitives()) return false;
  const int threads = usable_threads();
  const std::shared_ptr<const Plan> plan = find_plan(convolution, threads);
  if (!plan) return false;
  const Allocation workspace =
      plan->workspace_bytes() == 0 ? Allocation{} : allocate(plan->workspace_bytes(), stream);
  const std::unique_ptr<Block, decltype(&release)> owner(workspace.block, release);
  const auto run = [=, memory = static_cast<char*>(workspace.data)](void* /*native_stream*/) {
    if (usable_threads() == threads) {
      if (!(plan->allocates() ? onednn::make_room() : still_has_room())) throw NoRoom();
      omp_set_num_threads(threads);
      plan->run(data, memory);
    } else if (!submit_convolution(cpu::stream(), convolution, data)) {
      throw Error("conv2d: oneDNN cannot replay it with another number of threads; capture the graph again");
    }
  };
  try {
    stream.submit(run);
    return true;
  } catch (const NoRoom&) {
    return false;
  }
}

}  // namespace kiln::backend::cpu
