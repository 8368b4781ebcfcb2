// The convolutions that oneDNN serves, which are those with few channels in a group.

#include <dlfcn.h>
#include <kiln/convolution.h>
#include <kiln/graph.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

#include "support/testing.h"

namespace kiln::test {
namespace {

/// The output, the input's gradient and the weight's gradient.
template <class T>
using Passes = std::array<T, 3>;

/// Small whole numbers, whose sums are exact in any order.
Array small_integers(Random& random, const Dims& shape) {
  Array array = random.array(shape);
  for (Number& value : array.values) value = std::round(value);
  return array;
}

struct GroupedConvolution {
  GroupedConvolution(Random& random, const Dims& image, const Dims& kernel, const Conv2dOptions& given,
                     MemoryFormat format)
      : options(given),
        format(format),
        input(small_integers(random, image)),
        weight(small_integers(random, kernel)) {
    Dims shape{image[0], kernel[0]};
    for (int d = 0; d < 2; ++d) {
      const std::int64_t reach = options.dilation[d] * (kernel[2 + d] - 1) + 1;
      shape.push_back((image[2 + d] + 2 * options.padding.sizes()[d] - reach) / options.stride[d] + 1);
    }
    grad = small_integers(random, shape);
  }

  Passes<Array> by_loop() const {
    Passes<Array> sums{grad, input, weight};
    for (Array& sum : sums) std::fill(sum.values.begin(), sum.values.end(), 0);
    const Dims taps{weight.shape[1], weight.shape[2], weight.shape[3]};
    const std::int64_t tap_count = count_of(taps);
    Dims at{0, 0, 0, 0};
    for (std::size_t out = 0; out < grad.values.size(); ++out, advance(at, grad.shape)) {
      const std::int64_t first_channel = at[1] / (grad.shape[1] / options.groups) * taps[0];
      Dims tap{0, 0, 0};
      for (std::int64_t w = at[1] * tap_count; w < (at[1] + 1) * tap_count; ++w, advance(tap, taps)) {
        const std::int64_t y =
            at[2] * options.stride[0] + tap[1] * options.dilation[0] - options.padding.sizes()[0];
        const std::int64_t x =
            at[3] * options.stride[1] + tap[2] * options.dilation[1] - options.padding.sizes()[1];
        if (y < 0 || y >= input.shape[2] || x < 0 || x >= input.shape[3]) continue;
        const std::int64_t in =
            ((at[0] * input.shape[1] + first_channel + tap[0]) * input.shape[2] + y) * input.shape[3] + x;
        sums[0].values[out] += input.values[in] * weight.values[w];
        sums[1].values[in] += grad.values[out] * weight.values[w];
        sums[2].values[w] += grad.values[out] * input.values[in];
      }
    }
    return sums;
  }

  /// Each call of the result runs the three passes on the same tensors.
  std::function<Passes<Tensor>()> by_kiln() const {
    const auto place = [&](const Array& array) { return make(array).contiguous(format).detach(); };
    return [x = place(input).requires_grad_(), w = place(weight).requires_grad_(), g = place(grad), this] {
      const Tensor y = conv2d(x, w, {}, options);
      const std::vector<Tensor> grads = autograd::grad({y}, {x, w}, {g});
      return Passes<Tensor>{y, grads[0], grads[1]};
    };
  }

  void expect(const Passes<Tensor>& results) const {
    const Passes<Array> expected = by_loop();
    INFO(to_string(input.shape), " * ", to_string(weight.shape), ", stride ", to_string(options.stride),
         ", padding ", to_string(options.padding.sizes()), ", dilation ", to_string(options.dilation),
         ", format ", format);
    for (int pass = 0; pass < 3; ++pass) expect_array(results[pass], expected[pass], exact);
  }

  Conv2dOptions options;
  MemoryFormat format;
  Array input;
  Array weight;
  Array grad;
};

GroupedConvolution depthwise(MemoryFormat format) {
  Random random(2);
  return {random,
          {2, 16, 9, 8},
          {16, 1, 3, 3},
          {.stride = {1, 1}, .padding = {1, 1}, .dilation = {1, 1}, .groups = 16},
          format};
}

TEST_CASE("grouped and depthwise convolutions on the CPU match a loop in all three passes") {
  SKIP_UNLESS(!on_cuda(), "runs on the CPU only");
  Random random(1);
  for (int round = 0; round < 60; ++round) {
    const auto pair = [&](int low, int high) {
      return Dims{random.integer(low, high), random.integer(low, high)};
    };
    const bool is_plain = random.chance(0.5);
    const Conv2dOptions options{.stride = pair(1, is_plain ? 2 : 3),
                                .padding = pair(0, is_plain ? 1 : 4),
                                .dilation = pair(1, is_plain ? 1 : 2),
                                .groups = random.pick({2, 3, 8, 19})};
    const int inputs = options.groups > 3 ? 1 : random.pick({1, 3, 4, 8});
    const int outputs = random.chance(0.7) ? inputs : random.pick({2, 8});
    const Dims kernel = is_plain ? Dims{3, 3} : pair(1, 4);
    const Dims image = pair(7, 11);
    const GroupedConvolution convolution(random,
                                         {random.integer(1, 3), options.groups * inputs, image[0], image[1]},
                                         {options.groups * outputs, inputs, kernel[0], kernel[1]}, options,
                                         round % 2 == 0 ? channels_last : contiguous_format);
    convolution.expect(convolution.by_kiln()());
  }
}

TEST_CASE("oneDNN runs a depthwise convolution where it is installed, with memory from the cache") {
  SKIP_UNLESS(!on_cuda(), "runs on the CPU only");
  const char* const named = std::getenv("KILN_ONEDNN_LIBRARY");
  const bool is_used = named != nullptr ? std::string_view(named) != "none"
                                        : dlopen("libdnnl.so.3", RTLD_LAZY) != nullptr ||
                                              dlopen("libdnnl.so.2", RTLD_LAZY) != nullptr;
  for (const MemoryFormat format : {channels_last, contiguous_format}) {
    const GroupedConvolution convolution = depthwise(format);
    const auto run = convolution.by_kiln();
    CHECK((count_launches(run) == 0) == is_used);
    const MemoryStats before = memory_stats();
    run();
    CHECK(memory_stats().system_allocations == before.system_allocations);
    CHECK(memory_stats().allocated_bytes == before.allocated_bytes);
  }
}

TEST_CASE("a depthwise convolution is replayed, also with another number of threads") {
  SKIP_UNLESS(!on_cuda(), "runs on the CPU only");
  const int threads = get_num_threads();
  const GroupedConvolution convolution = depthwise(contiguous_format);
  const auto run = convolution.by_kiln();
  Passes<Tensor> results;
  const Graph graph([&] { results = run(); });
  for (const int count : {threads, 1, 3, threads}) {
    for (const Tensor& result : results) result.detach().zero_();
    set_num_threads(count);
    graph.replay();
    convolution.expect(results);
  }
}

}  // namespace
}  // namespace kiln::test
