// The tensor-core kernels depend on which lane holds which element, which only a card can confirm. So each
// proves itself on the card before it is used. The check needs no kernel besides attention's own.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <limits>
#include <map>
#include <mutex>
#include <random>
#include <tuple>
#include <utility>
#include <vector>

#include "core/capture.h"
#include "core/element.h"
#include "launch/attention/tensor_cores.h"
#include "launch/trace.h"

namespace kiln::launch {
namespace {

constexpr OpName check_op = "attention";

class TracePause {
 public:
  TracePause() : traces_(std::exchange(thread_options().traces, nullptr)) {}
  ~TracePause() { thread_options().traces = traces_; }
  TracePause(const TracePause&) = delete;
  TracePause& operator=(const TracePause&) = delete;

 private:
  std::vector<std::vector<LaunchRecord>*>* traces_;
};

template <class Next>
Tensor upload(const Dims& shape, DType dtype, Device device, Next next) {
  const Tensor host = allocate(check_op, shape, dtype, Device());
  for (std::int64_t i = 0; i < host.numel(); ++i)
    write_element(impl(host).data() + i * element_size(dtype), dtype, next());
  Tensor result = allocate(check_op, shape, dtype, device);
  transfer(result, host);
  return result;
}

std::vector<double> download(const Tensor& tensor) {
  const Tensor host = allocate(check_op, tensor.shape(), tensor.dtype(), Device());
  transfer(host, tensor);
  std::vector<double> values(host.numel());
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = read_element(impl(host).data() + i * element_size(host.dtype()), host.dtype()).to<double>();
  return values;
}

/// Rounding the weights and the results to bfloat16 costs about 1% of the greatest result. A misplaced
/// element costs about as much as that result itself.
bool are_close(const Tensor& actual, const Tensor& expected) {
  const std::vector<double> ours = download(actual);
  const std::vector<double> theirs = download(expected);
  double greatest = 0;
  for (const double value : theirs) greatest = std::max(greatest, std::abs(value));
  return std::equal(ours.begin(), ours.end(), theirs.begin(),
                    [&](double a, double b) { return std::abs(a - b) <= 0.03 * greatest; });
}

/// Causal, with grouped heads, and with a partial tile after whole ones on each side.
bool passes_trial(const TensorCoreKernel& kernel, DType dtype, Device device) {
  const CapturePause pause;
  const TracePause untraced;
  constexpr std::int64_t queries = 70;
  constexpr std::int64_t keys = 140;
  const Dims rows_shape{1, 2, queries, kernel.head_width};
  const Dims keys_shape{1, 1, keys, kernel.head_width};
  std::minstd_rand engine;  // NOLINT(cert-msc32-c,cert-msc51-cpp): every card gets the same trial
  const auto noise = [&](const Dims& shape) {
    return upload(shape, dtype, device, [&] { return static_cast<double>(engine() % 257) / 64 - 2; });
  };
  // An element that a kernel leaves out must not pass by luck.
  const auto blank = [&](const Dims& shape) {
    return upload(shape, dtype, device, [] { return std::numeric_limits<double>::quiet_NaN(); });
  };
  const Tensor zero = upload({}, int64, device, [] { return 0; });
  const Attention attention{.query = noise(rows_shape),
                            .key = noise(keys_shape),
                            .value = noise(keys_shape),
                            .scale = 1 / std::sqrt(static_cast<double>(kernel.head_width)),
                            .causal_lead = keys - queries,
                            .dropout = {kernel.may_drop ? 0.25 : 0, zero, zero}};
  const auto forward = [&](const TensorCoreKernel* chosen) {
    AttentionResults results{blank(rows_shape), allocate(check_op, {1, 2, queries, 2}, float32, device)};
    AttentionWork work(attention, results);
    run_attention_blocks(work, chosen);
    return results;
  };
  const AttentionResults expected = forward(nullptr);
  if (!kernel.definition.is_backward) {
    const AttentionResults actual = forward(&kernel);
    return are_close(actual.output, expected.output) && are_close(actual.statistics, expected.statistics);
  }
  const Tensor incoming = noise(rows_shape);
  const auto backward = [&](const TensorCoreKernel* chosen) {
    AttentionGradients gradients{blank(rows_shape), blank(keys_shape), blank(keys_shape)};
    AttentionWork work(attention, expected, incoming, gradients);
    run_attention_blocks(work, chosen);
    return gradients;
  };
  const AttentionGradients plain = backward(nullptr);
  const AttentionGradients actual = backward(&kernel);
  return are_close(actual.query, plain.query) && are_close(actual.key, plain.key) &&
         are_close(actual.value, plain.value);
}

struct Verdicts {
  std::mutex mutex;
  std::map<std::tuple<const TensorCoreKernel*, DType, int>, bool> known;
};

}  // namespace

bool agrees_with_plain_kernel(const TensorCoreKernel& kernel, DType dtype, Device device) {
  static auto* const verdicts = new Verdicts;
  const std::tuple key(&kernel, dtype, device.index());
  std::unique_lock lock(verdicts->mutex);
  if (const auto found = verdicts->known.find(key); found != verdicts->known.end()) return found->second;
  // The trial waits for this thread's stream, and other threads must not wait with it.
  lock.unlock();
  const bool passes = passes_trial(kernel, dtype, device);
  lock.lock();
  const auto [verdict, is_first] = verdicts->known.emplace(key, passes);
  if (is_first && !passes) {
    fmt::print(
        stderr,
        "kiln: warning: {} on tensor cores, for {} heads of up to {}, differs from the plain kernel on {}; "
        "the plain kernel, which is slower, takes its place\n",
        full_name(kernel.definition), to_string(dtype), kernel.head_width, to_string(device));
  }
  return verdict->second;
}

}  // namespace kiln::launch
