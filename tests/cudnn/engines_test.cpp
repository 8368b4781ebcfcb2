// Convolutions through cuDNN: which engine runs, and from which threads and streams.

#include <kiln/convolution.h>
#include <kiln/cudnn.h>
#include <kiln/graph.h>

#include <thread>

#include "cuda/simulation.h"

namespace kiln::test {
namespace {

bool has_simulated_cudnn() { return is_simulated_library_offered("libcudnn.so.9", "KILN_CUDNN_LIBRARY"); }

/// A total that the simulated library keeps; nothing with the real one, or without any.
std::optional<std::uint64_t> simulated_total(const char* name) {
  if (!has_simulated_cudnn()) return std::nullopt;
  conv2d(ones({1, 1, 1, 1}), ones({1, 1, 1, 1}));
  void* library = dlopen("libcudnn.so.9", RTLD_LAZY | RTLD_NOLOAD);
  REQUIRE_MESSAGE(library != nullptr, "kiln has not loaded cuDNN");
  return reinterpret_cast<std::uint64_t (*)()>(dlsym(library, name))();
}

class Tf32Guard {
 public:
  Tf32Guard() { set_cudnn_allow_tf32(true); }
  ~Tf32Guard() { set_cudnn_allow_tf32(false); }
  Tf32Guard(const Tf32Guard&) = delete;
  Tf32Guard& operator=(const Tf32Guard&) = delete;
};

TEST_CASE("cuDNN serves every floating dtype, both layouts and groups without a kernel of kiln's") {
  SKIP_UNLESS(has_simulated_cudnn(), "needs the simulated cuDNN");
  for (const DType dtype : {float16, bfloat16, float32, float64}) {
    for (const MemoryFormat format : {contiguous_format, channels_last}) {
      for (const std::int64_t groups : {1, 2}) {
        const Tensor x = ones({2, 4, 5, 3}, {.dtype = dtype}).contiguous(format);
        const Tensor w = ones({6, 4 / groups, 2, 3}, {.dtype = dtype}).contiguous(format);
        Tensor y;
        CHECK(count_launches([&] { y = conv2d(x, w, {}, {.groups = groups}); }) == 0);
        expect_equal(y, full({2, 6, 4, 1}, 24 / groups, {.dtype = dtype}));
      }
    }
  }
}

TEST_CASE("float32 keeps all its bits unless TF32 is allowed, whichever was planned first") {
  SKIP_UNLESS(on_cuda(), "needs a GPU");
  constexpr double fine = 1 + 1.0 / 4096;
  const Tensor x = full({8, 64, 16, 16}, fine).contiguous(channels_last);
  const Tensor w = eye(64).view({64, 64, 1, 1});
  for (int round = 0; round < 2; ++round) {
    expect_equal(conv2d(x, w), x);
    const Tf32Guard allowed;
    CHECK(cudnn_allow_tf32());
    const Tensor rough = conv2d(x, w);
    expect_close(rough, x, Tolerance{.relative = 1.0 / 1024});
    if (has_simulated_cudnn()) expect_equal(rough, ones_like(x));
  }
}

TEST_CASE("a plan is made once, and again only for less aligned data") {
  SKIP_UNLESS(on_cuda(), "needs a GPU");
  const Tensor memory = arange(600, {.dtype = float32});
  const Tensor identity = eye(32).view({32, 32, 1, 1});
  const auto convolve_at = [&](std::int64_t start) {
    const Tensor x = memory.narrow(0, start, 32 * 15).view({1, 32, 3, 5});
    expect_equal(conv2d(x, identity), x);
    return simulated_total("kiln_sim_cudnn_plans");
  };
  const auto first = convolve_at(0);
  CHECK(convolve_at(64) == first);
  const auto second = convolve_at(1);
  CHECK((!first || second == *first + 1));
  CHECK(convolve_at(3) == second);
}

TEST_CASE("another engine or the template serves when cuDNN's first cannot") {
  SKIP_UNLESS(has_simulated_cudnn(), "needs the simulated cuDNN");
  // The simulated engine wants too much memory for 107 channels and does not launch for 109; none takes 113.
  for (const std::int64_t channels : {107, 109, 113}) {
    const Tensor x = ones({1, channels, 1, 1});
    std::optional<std::uint64_t> plans;
    for (int round = 0; round < 2; ++round) {
      plans = simulated_total("kiln_sim_cudnn_plans");
      Tensor y;
      CHECK(count_launches([&] { y = conv2d(x, x); }) == (channels == 113 ? 1 : 0));
      expect_values(y.squeeze(), channels);
    }
    CHECK(simulated_total("kiln_sim_cudnn_plans") == plans);
  }
}

TEST_CASE("threads convolve side by side on their own streams and on a shared one") {
  SKIP_UNLESS(on_cuda(), "needs a GPU");
  const Tensor w = ones({2, 3, 2, 2});
  synchronize();
  std::array<Tensor, 4> totals;
  for (int generation = 0; generation < 2; ++generation) {
    std::vector<std::jthread> threads;
    threads.reserve(totals.size());
    for (int id = 0; id < 4; ++id) {
      threads.emplace_back([&totals, &w, id] {
        const StreamGuard guard(id < 2 ? Stream(w.device()) : current_stream(w.device()));
        Tensor total = zeros({1, 2, 2, 2});
        for (int step = 0; step < 40; ++step) total += conv2d(full({1, 3, 3, 3}, id + 1.0), w);
        totals[id] = total.cpu();
      });
    }
  }
  for (int id = 0; id < 4; ++id)
    CHECK(totals[id].to_vector<float>() == std::vector<float>(8, 480.0F * (id + 1)));
}

TEST_CASE("a graph holds all three passes, and a thread that has no handle yet replays it") {
  SKIP_UNLESS(on_cuda(), "needs a GPU");
  // With 109 channels the simulated engine is replaced while the driver captures.
  const Tensor x = ones({2, 109, 3, 3}, {.requires_grad = true});
  const Tensor w = ones({2, 109, 3, 3}, {.requires_grad = true});
  Tensor y;
  const Graph graph([&] {
    y = conv2d(x, w);
    y.backward(ones_like(y));
  });
  for (const double value : {2, 3}) {
    x.detach().fill_(value);
    std::jthread([&] { graph.replay(); }).join();
    expect_equal(y, full({2, 2, 1, 1}, value * 109 * 9));
    expect_equal(x.grad(), full(x.shape(), 2.0));
    expect_equal(w.grad(), full(w.shape(), 2 * value));
  }
}

TEST_CASE("each GPU has its own handle and plans") {
  SKIP_UNLESS(on_cuda(), "needs a GPU");
  for (int index = 0; index < cuda_device_count(); ++index) {
    const Tensor x = ones({1, 2, 2, 2}, {.device = Device(DeviceType::cuda, index)});
    CHECK(conv2d(x, x).item<float>() == 8);
  }
}

}  // namespace
}  // namespace kiln::test
