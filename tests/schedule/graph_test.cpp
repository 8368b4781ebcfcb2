// What a `Graph` promises, whatever its passes do.

#include <regex>

#include "model/files.h"
#include "schedule/trial.h"
#include "support/schedule.h"

namespace kiln::test {
namespace {

TEST_CASE("tensors that are held keep their values and strides, and a view keeps all of its base") {
  const Trial trial({{2, 3, 4, 5}, {4, 3, 1, 1}}, [](const Tensors& x) {
    const Tensor images = conv2d(x[0], x[1]);
    const Tensor turned = images.transpose(0, 3) * 0.5;
    const Tensor base = x[1] * 1.1;
    return Tensors{images, turned, turned.contiguous(), conv2d(x[0], base)[1], base[0]};
  });
  report(trial.run("1", last_bits).problem);

  const Tensor x = arange(4.0);
  Tensor first;
  Graph([&] { first = (x * 2).narrow(0, 0, 1); }).replay();
  expect_values(first.as_strided({4}, {1}), {0, 2, 4, 6});
}

TEST_CASE("a graph reads at each replay what was there before the capture, even after a write by pointer") {
  SKIP_UNLESS(!on_cuda(), "writes through a pointer on the host");
  Random random(3);
  const Tensors given{random.dense({2, 4, 3, 5}), random.dense({6, 4, 1, 1}), random.dense({6}),
                      random.dense({6}, float32, {1, 2}), random.dense({40, 5})};
  const auto step = [&] {
    return linear(batch_norm(conv2d(given[0], given[1]), given[2], given[3]), given[4] * 2);
  };
  Tensor y;
  const NoGradGuard no_grad;
  const Graph graph([&] { y = step(); });
  for (const Tensor& each : given) {
    each.data_ptr<float>()[0] += 1;
    graph.replay();
    expect_close(y, step(), Tolerance{1e-4, 1e-3});
  }
}

TEST_CASE("two borrowed tensors on one memory see each other's writes") {
  const Trial trial({{8}}, [](const Tensors& x) {
    const Tensor same = [&] {
      const NoCaptureGuard outside;
      return from_blob(x[0].data_ptr(), {8}, {.device = x[0].device()});
    }();
    const Tensor before = x[0] * 1.1;
    same.narrow(0, 1, 3).fill_(7);
    return Tensors{before + x[0]};
  });
  report(trial.run("1", 0).problem);
}

TEST_CASE("a graph's size counts the launches that the passes leave, and it keeps its passes") {
  const Tensor x = ones({8});
  Tensor y;
  const auto step = [&] { y = x * 1.1 + x; };
  const WithPasses all("1");
  const Graph joined(step);
  const WithPasses none("0");
  joined.replay();
  expect_close(y, full({8}, 2.1));
  CHECK(joined.size() == 1);
  CHECK(Graph(step).size() == 2);
}

TEST_CASE("a model that is called inside a capture joins it, and its weights are read at each replay") {
  const WithPasses all("1");
  const NoGradGuard no_grad;
  const Model model = exported("halves");
  const Tensor x = ones({4});
  Tensor y;
  const Graph graph([&] { y = model(x * 2)[0] * 10; });
  CHECK(graph.size() == 1);
  graph.replay();
  expect_values(y, {40, 70, 100, 130});
  parameter(model, "second").fill_(0);
  x.fill_(3);
  graph.replay();
  expect_values(y, {0, 60, 120, 180});
}

TEST_CASE("a capture that runs out of memory leaves tensors that are refused, or else hold zeros") {
  const Tensor x = ones({8, 1000});
  Tensor held;
  const auto fails_within = [&](std::int64_t bytes, const std::function<void()>& step) {
    set_memory_limit(memory_stats().allocated_bytes + bytes);
    CHECK_THROWS_AS(Graph{step}, OutOfMemoryError);
    set_memory_limit(std::nullopt);
  };
  fails_within(1000, [&] { held = x * 2; });
  CHECK_ERROR(held * 2, "ran out of memory");
  CHECK_ERROR(held.to_vector<float>(), "ran out of memory");
  CHECK_ERROR(held.data_ptr(), "ran out of memory");
  CHECK_ERROR(Graph([&] { x.copy_(held); }), "ran out of memory");
  held = Tensor();

  // Only the temporary does not fit.
  fails_within(20'000, [&] { held = x.t().matmul(x).narrow(0, 0, 1).narrow(1, 0, 2).clone(); });
  expect_values(held, {{0, 0}});
  expect_values((x * 2)[7][999], 2);
}

/// Without a rounding mode, ptxas is free to contract an instruction later.
bool may_contract(const std::string& ptx) {
  return std::regex_search(ptx, std::regex(R"(\s(fma|mad)[.a-z]*\.f(32|64)\s|\s(mul|add|sub)\.f(32|64)\s)"));
}

TEST_CASE("a GPU's joined kernels never contract one step's product with another's sum") {
  SKIP_UNLESS(on_cuda(), "needs NVRTC");
  const WithPasses all("1");
  const Tensor x = ones({4, 37});
  Tensor y;
  const std::function<void()> steps[] = {[&] { y = x * 1.1 + x; }, [&] { y = (x * 1.1).sum(1); }};
  for (const auto& step : steps) {
    const LaunchTrace trace;
    CHECK(Graph(step).size() == 1);
    REQUIRE(trace.records().size() == 1);
    const std::string ptx = trace.records()[0].ptx("sm_90");
    CHECK(ptx.find("mul.rn.f32") != std::string::npos);
    CHECK(ptx.find("add.rn.f32") != std::string::npos);
    CHECK(!may_contract(ptx));
  }
}

TEST_CASE("a GPU's row kernel is compiled without contraction, whether or not it has a prologue") {
  const WithPasses all("1");
  const Tensor x = ones({2, 37});
  const Tensor residual = ones({2, 37});
  const LaunchTrace trace;
  Tensor y = layer_norm(x, {37});
  CHECK(Graph([&] { y = layer_norm(x.add_(residual), {37}); }).size() == 1);
  REQUIRE(trace.records().size() == 2);
  for (const LaunchRecord& record : trace.records())
    CHECK(record.source(DeviceType::cuda).find("--fmad=false") != std::string::npos);
}

}  // namespace
}  // namespace kiln::test
