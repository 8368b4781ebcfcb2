// A model's schedules: never stale, bounded, and shared by threads.

#include <atomic>
#include <thread>

#include "model/files.h"
#include "schedule/programs/builder.h"
#include "support/schedule.h"

#if __has_include(<cuda.h>)
#include "cuda/simulation.h"
#endif

namespace kiln::test {
namespace {

Tensors eagerly(const Model& model, const Tensors& inputs) {
  const WithPasses none("0");
  return model(inputs);
}

/// Its weights are folded, packed, and used for a constant.
class Network {
 public:
  explicit Network(std::uint64_t seed = 1) : model(build(seed)) {}

  /// Calls it often enough for a GPU to replay a graph, and compares with a call outside `NoGradGuard`, since
  /// a change of the passes would itself drop the schedules.
  Tensor expect_current(Where where = Where()) const {
    const NoGradGuard no_grad;
    Tensor result;
    for (int call = 0; call < 2; ++call) result = model(x.to(model.device()))[0];
    const GradModeGuard never_scheduled(true);
    expect_close(result, model(x.to(model.device()))[0].detach(), Tolerance{1e-4, 1e-4}, where);
    return result.to(Device(), float32);
  }

  /// The change is made once the schedule is there.
  void expect_seen(const std::function<void()>& change, Where where = Where()) const {
    const Tensor before = expect_current(where);
    {
      const NoGradGuard no_grad;
      change();
    }
    report(values_of(expect_current(where)) != values_of(before) ? "" : "the change made no difference",
           where);
  }

  Model model;
  Tensor x = Random(5).dense({2, 4, 3, 5});

 private:
  static Model build(std::uint64_t seed) {
    Builder b(seed);
    const Slot images = b.batch_norm(b.convolve(b.input({2, 4, 3, 5}), 6, 1));
    const Slot rows = b.call("linear", {{"input", images}, {"weight", b.weight({40, 5})}});
    return b.model({b.binary("add", rows, b.binary("mul", b.weight({40}), 2.0))});
  }
};

TEST_CASE("a model's next call sees a write to any weight, and new memory for it") {
  const WithPasses all("1");
  const Network network;
  for (const Tensor& weight : network.model.parameters()) {
    network.expect_seen([&] { weight.mul_(1.5); });
    network.expect_seen([&] { weight.set_data(weight * 1.5); });
  }
  const Tensor last = network.model.parameters().back();
  Graph doubling;
  network.expect_seen([&] { (doubling = Graph([&] { last.mul_(2); })).replay(); });
  network.expect_seen([&] { doubling.replay(); });
}

TEST_CASE("a model's next call sees a write through a pointer, whenever that was taken") {
  SKIP_UNLESS(!on_cuda(), "writes through a pointer on the host");
  const WithPasses all("1");
  const Network network;
  for (const Tensor& weight : network.model.parameters()) {
    float* values = nullptr;
    network.expect_seen([&] { (values = weight.data_ptr<float>())[0] += 1; });
    network.expect_seen([&] { values[0] += 1; });
  }
}

TEST_CASE("a model's next call sees a write by the user's own CUDA kernel") {
  SKIP_UNLESS(on_cuda(), "needs a GPU");
  const WithPasses all("1");
  const Network network;
  const CudaKernel shift("shift", "__global__ void shift(float* x, float by) { x[threadIdx.x] += by; }");
  const Tensor weight = network.model.parameters().front();
  for (int turn = 0; turn < 2; ++turn)
    network.expect_seen([&] { shift.launch({.grid = 1, .block = 2}, {weight, 3.0}); });
}

TEST_CASE("a model's next call sees a state dict, an optimizer's step, shared weights and a conversion") {
  const WithPasses all("1");
  Network network;
  Model& model = network.model;
  network.expect_seen([&] { model.load_state_dict(Network(2).model.state_dict()); });

  const Tensor weight = model.parameters().front().requires_grad_();
  optim::SGD optimizer({weight}, {.lr = 0.5});
  weight.sum().backward();
  network.expect_seen([&] { optimizer.step(); });

  const Network other(3);
  network.expect_seen([&] { model.share_weights(other.model); });
  network.expect_seen([&] { other.model.parameters().front().mul_(2); });
  if (!on_cuda()) return;
  model.to(Device());
  network.expect_seen([&] { model.parameters().front().mul_(2); });
}

TEST_CASE("a model's next call has the dtype that it was converted to") {
  const WithPasses all("1");
  const NoGradGuard no_grad;
  Model model = exported("halves");
  expect_dtype(model(ones({4}))[0], float32);
  model.to(float64);
  expect_equal(model(ones({4}))[0], tensor({4.0, 6.0, 8.0, 10.0}, {.dtype = float64}));
}

TEST_CASE("a model sees the statistics that another, which shares its weights, has written") {
  const WithPasses all("1");
  const NoGradGuard no_grad;
  const Model training = exported("training");
  Model validation = exported("eval");
  validation.share_weights(training);
  const Tensor x = answer("flow.in.0");
  validation(x);
  training(x);
  expect_close(validation(x)[0], answer("norms.eval.0"), like_pytorch);
}

TEST_CASE("a model may return a view of a weight that a graph made") {
  const WithPasses all("1");
  const NoGradGuard no_grad;
  Builder b;
  const Slot x = b.input({2});
  const Model model = b.model({b.slice(b.weight({4}), 0, 1, 2), b.binary("mul", x, 2.0)});
  const Tensor source = arange(4.0);
  Tensor made;
  Graph([&] { made = source * 2; }).replay();
  model.parameters()[0].set_data(made);
  expect_values(model(ones({2}))[0], {2, 4});
}

TEST_CASE("a call never overwrites an earlier result, and a write to that changes no later one") {
  const WithPasses all("1");
  const NoGradGuard no_grad;
  Builder b;
  const Slot x = b.input({4});
  const Slot constant = b.binary("mul", b.weight({4}, {1, 1}), 2.0);
  const Model model = b.model({b.binary("add", x, constant), constant});
  std::vector<Tensors> results;
  for (int call = 0; call < 4; ++call) results.emplace_back(model(full({4}, call * 1.0)))[1].mul_(call);
  for (int call = 0; call < 4; ++call) {
    expect_equal(results[call][0], full({4}, call + 2.0));
    expect_equal(results[call][1], full({4}, call * 2.0));
  }
}

TEST_CASE("a model's writes to its buffers and inputs happen at each call") {
  const WithPasses all("1");
  const NoGradGuard no_grad;
  for (const char* name : {"cache", "cache-decomposed"}) {
    const Model model = exported(name);
    Tensor rows;
    for (int call = 0; call < 3; ++call) {
      const Tensor x = full({1, 2}, call + 1.0);
      rows = model({x, tensor({call})})[0];
      expect_equal(x, full({1, 2}, 10 * (call + 1.0)));
    }
    expect_values(rows, {{1, 1}, {2, 2}, {3, 3}});
    expect_values(NamedTensors(model.named_buffers())["calls"], 3);
  }
}

TEST_CASE("a model runs across cond, while and sizes that depend on the data") {
  const WithPasses all("1");
  const NoGradGuard no_grad;
  const Tensor x = answer("flow.in.0");
  const Model flow = exported("flow");
  const Model loop = exported("loop");
  // With the sizes of x, but the other branch and another number of rows.
  const Tensor other = eagerly(flow, {-x})[0];
  for (int round = 0; round < 2; ++round) {
    expect_close(flow(x)[0], answer("flow.out.0"), like_pytorch);
    expect_close(flow(-x)[0], other, like_pytorch);
    expect_close(flow(-x.narrow(0, 0, 5))[0], answer("flow.negated.0"), like_pytorch);
    expect_values(loop(ones({2}))[0], {64, 64});
    expect_values(loop(full({2}, 30.0))[0], {60, 60});
  }
}

Tensors text_inputs(std::int64_t length) {
  Random random(length);
  return {random.dense({2, length}, int64, {0, 10}),
          make({{2, length}, int64, std::vector<Number>(2 * length, 1)})};
}

TEST_CASE("calls at random lengths compile nothing after the first few, and keep memory bounded") {
  const WithPasses all("1");
  const NoGradGuard no_grad;
  const Model model = exported("text");
  // Three times as many lengths as a model keeps schedules for. The simulated GPU is slow.
  const int calls = on_cuda() ? 60 : 1000;
  const int longest = on_cuda() ? 48 : 100;
  for (const int length : {2, 3, 8, 17, longest}) model(text_inputs(length));
  const auto kernels = [] { return kernel_stats().compiled + kernel_stats().from_disk; };
  const std::int64_t loaded = kernels();
  Random random(1);
  std::int64_t early_peak = 0;
  reset_peak_memory_stats();
  const std::int64_t before = memory_stats().allocated_bytes;
  for (int call = 0; call < calls; ++call) {
    model(text_inputs(random.integer(2, longest)));
    if (call == calls / 2) early_peak = memory_stats().peak_allocated_bytes - before;
  }
  CHECK(kernels() == loaded);
  CHECK(memory_stats().peak_allocated_bytes - before <= early_peak * 3 / 2);
  expect_close(model({answer("text.in.0"), answer("text.in.1")})[0], answer("text.out.0"), like_pytorch);
}

TEST_CASE("eight threads share one model, each with a stream of its own") {
  const WithPasses all("1");
  const Model model = exported("text");
  std::vector<Tensors> inputs;
  std::vector<std::vector<double>> expected;
  for (const int length : {2, 3, 8}) {
    const NoGradGuard no_grad;
    // Another model's, so that the threads are the ones to make the schedules.
    expected.push_back(values_of(exported("text")(inputs.emplace_back(text_inputs(length)))[0]));
  }
  synchronize();
  std::atomic<int> right{0};
  std::vector<std::thread> threads;
  threads.reserve(8);
  constexpr int calls = 6;
  for (int first = 0; first < 8; ++first) {
    threads.emplace_back([&, first] {
      const NoGradGuard no_grad;
      const StreamGuard own((Stream(model.device())));
      for (int call = first; call < first + calls; ++call)
        right += values_of(model(inputs[call % 3])[0]) == expected[call % 3] ? 1 : 0;
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(right == 8 * calls);
}

#if __has_include(<cuda.h>)
TEST_CASE("a model's repeated call on a GPU is one launch of a graph, and waits for nothing") {
  SKIP_UNLESS(on_simulator(), "needs the simulated GPU");
  const WithPasses all("1");
  const NoGradGuard no_grad;
  const Model model = exported("text");
  const Tensors inputs{answer("text.in.0"), answer("text.in.1")};
  for (int call = 0; call < 2; ++call) model(inputs);
  const DriverCounts counts;
  const Tensor logits = model(inputs)[0];
  CHECK(counts.of(&KilnSimCounters::graph_launches) == 1);
  CHECK(counts.of(&KilnSimCounters::launches) == 0);
  CHECK(counts.of(&KilnSimCounters::synchronizations) == 0);
  expect_close(logits, answer("text.out.0"), like_pytorch);
}
#endif

}  // namespace
}  // namespace kiln::test
