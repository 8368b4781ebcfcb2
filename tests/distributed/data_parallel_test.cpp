#include <algorithm>
#include <numeric>

#include "distributed/ranks.h"
#include "support/testing.h"

namespace {

using namespace kiln;
using namespace kiln::test;
using distributed::DistributedDataParallel;
using distributed::DistributedSampler;

constexpr Tolerance rounding{1e-4, 1e-6};
constexpr optim::SGDOptions sgd{.lr = 0.05, .momentum = 0.9};

Tensor own_batch(int step) { return batch(step, group().rank(), group().size()); }
Tensor joined_batch(int step) { return batch(step, 0, 1, Device()); }

void expect_same_bits_everywhere(const Tensor& tensor, Where where = Where()) {
  for (const Tensor& other : group().all_gather(tensor).unbind()) expect_equal(other, tensor.detach(), where);
}

void expect_same_gradients(const nn::Module& actual, const nn::Module& expected, Where where = Where()) {
  const std::vector<Tensor> parameters = actual.parameters();
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    expect_close(parameters[i].grad().cpu(), expected.parameters()[i].grad(), rounding, where);
    expect_same_bits_everywhere(parameters[i].grad(), where);
  }
}

/// Sums its parameters, each times the input, except those that the mask leaves out.
struct Terms : nn::Module {
  explicit Terms(int count, const Dims& shape = {2}, DType dtype = float32) {
    for (int i = 0; i < count; ++i)
      terms.push_back(register_parameter("term" + std::to_string(i), ones(shape).to(dtype)));
  }
  Tensor forward(double input, unsigned mask = ~0U) const {
    Tensor sum = zeros({});
    for (std::size_t i = 0; i < terms.size(); ++i) {
      if (((mask >> i) & 1) != 0) sum = sum + (terms[i].to(float32) * input).sum();
    }
    return sum;
  }

  std::vector<Tensor> terms;
};

double own_input() { return group().rank() + 1; }
double mean_input() { return (group().size() + 1) / 2.0; }

void expect_gradient(const Tensor& parameter, double value, Where where = Where()) {
  expect_close(parameter.grad(), full_like(parameter, value), rounding, where);
}

TEST_CASE("ranks end with the weights of one CPU process on the joined batch, and all with the same bits") {
  Net alone(0, Device());
  optim::SGD reference(alone.parameters(), sgd);
  for (int step = 0; step < 3; ++step) {
    loss_of(alone(joined_batch(step))).backward();
    reference.step();
    reference.zero_grad();
  }
  for (const double bucket_cap_mb : {0.0, 25.0}) {
    Net net(10 * group().rank());
    const DistributedDataParallel ddp(net, group(), {.bucket_cap_mb = bucket_cap_mb});
    optim::SGD optimizer(net.parameters(), sgd);
    for (int step = 0; step < 3; ++step) {
      loss_of(ddp(own_batch(step))).backward();
      optimizer.step();
      optimizer.zero_grad(step != 0);
    }
    for (const auto& [name, weight] : net.state_dict()) {
      expect_close(weight.cpu(), alone.state_dict()[name], rounding);
      expect_same_bits_everywhere(weight);
    }
  }
}

TEST_CASE("under autocast the ranks average float32 gradients") {
  Net alone(0);
  Net net(0);
  const DistributedDataParallel ddp(net, group());
  const AutocastGuard autocast(bfloat16);
  const Tensor outputs = ddp(own_batch(0));
  expect_dtype(outputs, bfloat16);
  loss_of(outputs.to(float32)).backward();
  loss_of(alone(own_batch(0)).to(float32)).backward();
  for (const Tensor& parameter : alone.parameters()) {
    expect_dtype(parameter.grad(), float32);
    parameter.set_grad(group().all_gather(parameter.grad()).mean(0));
  }
  for (std::size_t i = 0; i < net.parameters().size(); ++i) {
    expect_close(net.parameters()[i].grad(), alone.parameters()[i].grad(), rounding);
    expect_same_bits_everywhere(net.parameters()[i].grad());
  }
}

TEST_CASE("gradients gather on each rank under no_sync, and the next backward averages their sums") {
  Terms model(2);
  const DistributedDataParallel ddp(model, group());
  {
    const auto no_sync = ddp.no_sync();
    // Ranks may even differ in how often they add.
    for (int i = 0; i <= group().rank(); ++i) ddp(1.0).backward();
  }
  expect_gradient(model.terms[0], own_input());
  ddp(10 * own_input(), 0b01U).backward();
  expect_gradient(model.terms[0], 11 * mean_input());
  expect_gradient(model.terms[1], mean_input());
}

TEST_CASE("a parameter that one rank uses is averaged, and one that none uses gets no gradient") {
  Terms model(4);
  const DistributedDataParallel ddp(model, group(), {.bucket_cap_mb = 0});
  for (int user = 0; user < group().size(); ++user) {
    model.zero_grad();
    ddp(own_input(), group().rank() == user ? 0b1101U : 0b1001U).backward();
    expect_gradient(model.terms[0], mean_input());
    CHECK(!model.terms[1].grad().defined());
    expect_gradient(model.terms[2], (user + 1.0) / group().size());
    expect_gradient(model.terms[3], mean_input());
  }
}

TEST_CASE("a parameter that is thawed after wrapping is averaged, and none is once the wrapper is gone") {
  Terms model(2);
  model.terms[0].requires_grad_(false);
  {
    const DistributedDataParallel ddp(model, group());
    ddp(own_input()).backward();
    CHECK(!model.terms[0].grad().defined());
    model.terms[0].requires_grad_();
    ddp(own_input()).backward();
    expect_gradient(model.terms[0], mean_input());
    expect_gradient(model.terms[1], 2 * mean_input());
  }
  model.zero_grad();
  model.forward(own_input()).backward();
  expect_gradient(model.terms[0], own_input());
}

TEST_CASE("scalar, empty and half-precision parameters are averaged") {
  for (const auto& [shape, dtype] : {std::pair(Dims{}, float32), {Dims{0}, float32}, {Dims{2}, float16}}) {
    Terms model(1, shape, dtype);
    const DistributedDataParallel ddp(model, group());
    ddp(own_input() * group().size()).backward();
    expect_gradient(model.terms[0], mean_input() * group().size());
  }
}

TEST_CASE("a channels-last parameter is averaged, also where one rank's gradient has other strides") {
  nn::Module model;
  const Tensor weight = model.register_parameter("weight", zeros({2, 3, 2, 2}).contiguous(channels_last));
  const DistributedDataParallel ddp(model, group());
  if (group().rank() == 0) weight.set_grad(zeros(weight.shape()));
  (weight * pattern(weight.shape(), 1) * own_input()).sum().backward();
  expect_close(weight.grad(), pattern(weight.shape(), 1) * mean_input(), rounding);
}

TEST_CASE("one backward through two wrapped models averages both") {
  Net net(0);
  Net alone(0, Device());
  Terms terms(2);
  const DistributedDataParallel first(net, group(), {.bucket_cap_mb = 0});
  const DistributedDataParallel second(terms, group(), {.bucket_cap_mb = 0});
  (loss_of(first(own_batch(0))) + second(own_input())).backward();
  loss_of(alone(joined_batch(0))).backward();
  expect_same_gradients(net, alone);
  expect_gradient(terms.terms[1], mean_input());
}

TEST_CASE("the first gradients are averaged while backward is still running") {
  SKIP_UNLESS(group().size() > 1, "needs two ranks");
  Terms model(8);
  const DistributedDataParallel ddp(model, group(), {.bucket_cap_mb = 0});
  const distributed::ProcessGroup side = new_group();
  std::vector<HookHandle> hooks;
  // The barriers keep the ranks in step, so that the check depends on no timing.
  for (const Tensor& term : model.terms)
    hooks.push_back(register_post_accumulate_grad_hook(term, [&](const Tensor&) { side.barrier(); }));
  bool has_checked = false;
  hooks.push_back(register_post_accumulate_grad_hook(model.terms.front(), [&](const Tensor&) {
    // A GPU's gradients are on NCCL's stream, where nothing here may look.
    if (default_device().is_cpu()) expect_gradient(model.terms.back(), mean_input());
    CHECK_ERROR(group().barrier(), "barrier", "a group of its own");
    has_checked = true;
  }));
  ddp(own_input()).backward();
  CHECK(has_checked);
  for (HookHandle& hook : hooks) hook.remove();
}

TEST_CASE("buffers come from rank 0 at the start, and then before the forwards that PyTorch picks") {
  struct Counter : nn::Module {
    double forward() const { return count.add_(own_input()).item<double>(); }
    Tensor& count = register_buffer("count", full({}, 100 * own_input()));
  };
  Counter model;
  const DistributedDataParallel ddp(model, group());
  CHECK(model.count.item<double>() == 100);
  CHECK(ddp() == 100 + own_input());
  CHECK(ddp() == 101 + own_input());
  {
    // The first forward without gradients still follows one that trained.
    const NoGradGuard no_grad;
    CHECK(ddp() == 102 + own_input());
    CHECK(ddp() == 102 + 2 * own_input());
  }
  CHECK(ddp() == 102 + 3 * own_input());
  CHECK(ddp() == 105 + own_input());

  Counter apart;
  const DistributedDataParallel quiet(apart, group(), {.broadcast_buffers = false});
  quiet();
  CHECK(quiet() == 100 + 2 * own_input());
}

TEST_CASE("different models are refused on every rank, with the first difference") {
  SKIP_UNLESS(group().size() > 1, "needs two ranks");
  const bool odd = group().rank() == 1;
  Terms shapes(2, {odd ? 3 : 2});
  CHECK_ERROR(DistributedDataParallel(shapes, group()), "rank 1 has parameter 'term0' (float32 [3]", "[2]");
  Terms counts(odd ? 2 : 3);
  CHECK_ERROR(DistributedDataParallel(counts, group()), "rank 1 has no more parameters", "'term2'");
  Terms model(2);
  CHECK_ERROR(DistributedDataParallel(model, group(), {.bucket_cap_mb = odd ? 1.0 : 2.0}), "bucket_cap_mb=1");

  const DistributedDataParallel ddp(model, group());
  model.terms[0].requires_grad_(!odd);
  CHECK_ERROR(ddp(1.0).backward(), "different calls", "2 tensors", "1 tensors");
}

TEST_CASE("a rank that runs out of batches early is an error on every rank") {
  SKIP_UNLESS(group().size() > 1, "needs two ranks");
  Terms model(1);
  const DistributedDataParallel ddp(model, group());
  CHECK_ERROR(group().rank() == 1 ? group().barrier() : ddp(1.0).backward(), "rank 0 in the backward",
              "rank 1 in barrier", "number of batches");
}

TEST_CASE("a checkpoint that cannot be written or read is an error on every rank") {
  Net net(0);
  optim::SGD optimizer(net.parameters(), sgd);
  CHECK_ERROR(distributed::save_checkpoint(group(), "/nonexistent/a.safetensors", net, optimizer),
              "/nonexistent/a");
  CHECK_ERROR(distributed::load_checkpoint(group(), "/nonexistent/b.safetensors", net, optimizer),
              "/nonexistent/b");
}

TEST_CASE("a sampler's shares are equal, and together are one order at any number of ranks") {
  const std::vector<std::int64_t> order = DistributedSampler(10, 0, 1, {.seed = 5}).indices(3);
  std::vector<std::int64_t> ascending(10);
  std::iota(ascending.begin(), ascending.end(), 0);
  CHECK(std::is_permutation(order.begin(), order.end(), ascending.begin(), ascending.end()));
  CHECK(order != DistributedSampler(10, 0, 1, {.seed = 5}).indices(4));
  CHECK(order != DistributedSampler(10, 0, 1, {.seed = 6}).indices(3));
  for (int rank = 0; rank < 4; ++rank) {
    const std::vector padded{order[rank], order[rank + 4], order[(rank + 8) % 10]};
    CHECK(DistributedSampler(10, rank, 4, {.seed = 5}).indices(3) == padded);
    CHECK(DistributedSampler(10, rank, 4, {.seed = 5, .drop_last = true}).indices(3) ==
          std::vector(padded.begin(), padded.end() - 1));
  }
  CHECK(DistributedSampler(2, 4, 5, {.shuffle = false}).indices() == std::vector<std::int64_t>{0});
  CHECK(DistributedSampler(0, 1, 2).indices().empty());
  CHECK_ERROR(DistributedSampler(5, 2, 2), "DistributedSampler", "rank 2 of 2");
  CHECK_ERROR(DistributedSampler(-1, 0, 1), "DistributedSampler", "-1");
}

}  // namespace
