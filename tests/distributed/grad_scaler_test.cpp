#include <cmath>

#include "distributed/ranks.h"
#include "support/testing.h"

namespace {

using namespace kiln;
using namespace kiln::test;

struct TwoTerms : nn::Module {
  explicit TwoTerms(DType dtype)
      : first(register_parameter("first", ones({2}).to(dtype))),
        second(register_parameter("second", ones({2}).to(dtype))) {}

  Tensor forward(double input, bool uses_second = true) const {
    const Tensor sum = (first.to(float32) * input).sum();
    return uses_second ? sum + (second.to(float32) * input).sum() : sum;
  }

  Tensor first;
  Tensor second;
};

bool is_last_rank() { return group().rank() == group().size() - 1; }
/// Only the last rank overflows.
double spoilt() { return is_last_rank() ? INFINITY : 1; }

struct ScaledJob {
  explicit ScaledJob(DType dtype = float32) : model(dtype) {}

  void backward(const Tensor& loss) { scaler.scale(loss).backward(); }
  /// Ends the iteration, which must leave these weights and this scale on every rank.
  void expect_step(double weight, double scale, Where where = Where()) {
    scaler.step(optimizer);
    scaler.update();
    optimizer.zero_grad();
    expect_values(model.first, {weight, weight}, exact, where);
    expect_values(scaler.state_dict()["scale"], scale, exact, where);
  }

  TwoTerms model;
  distributed::DistributedDataParallel<TwoTerms> ddp{model, group()};
  optim::SGD optimizer{model.parameters(), {.lr = 0.25}};
  amp::GradScaler scaler{{.init_scale = 64}};
};

TEST_CASE("an overflow on one rank skips the step on all, however the gradients were gathered") {
  for (const DType dtype : {float32, bfloat16}) {
    ScaledJob job(dtype);
    job.backward(job.ddp(spoilt()));
    job.expect_step(1, 32);
    job.backward(job.ddp(1.0));
    job.expect_step(0.75, 32);

    // In an earlier part of a sum.
    {
      const auto no_sync = job.ddp.no_sync();
      job.backward(job.ddp(spoilt()));
    }
    job.backward(job.ddp(1.0, false));
    job.expect_step(0.75, 16);

    // In a parameter that the others did not use.
    const Tensor loss = job.ddp(1.0, false);
    job.backward(is_last_rank() ? loss + (job.model.second.to(float32) * spoilt()).sum() : loss);
    job.expect_step(0.75, 8);
  }
}

TEST_CASE("an overflow that averaging does not carry skips the step on all ranks too") {
  ScaledJob job;
  // In a step of each rank's own.
  {
    const auto no_sync = job.ddp.no_sync();
    job.backward(job.ddp(spoilt()));
  }
  job.expect_step(1, 32);

  // After the averaging.
  job.backward(job.ddp(1.0));
  job.model.second.grad().fill_(spoilt());
  job.expect_step(1, 16);

  // In a parameter outside the wrapper.
  const Tensor outside = ones({2}, {.requires_grad = true});
  job.optimizer.add_param_group({outside}, {});
  job.backward(job.ddp(1.0) + (outside * spoilt()).sum());
  job.expect_step(1, 8);
  expect_values(outside, {1, 1});
}

TEST_CASE("an optimizer outside the wrapper skips on all ranks, even where it has no gradient") {
  ScaledJob job;
  const Tensor outside = ones({2}, {.requires_grad = true});
  optim::SGD other({outside});
  const Tensor loss = job.ddp(1.0);
  job.backward(is_last_rank() ? loss + (outside * spoilt()).sum() : loss);
  job.scaler.step(other);
  CHECK(job.scaler.was_step_skipped());
  job.expect_step(0.75, 32);
}

TEST_CASE("a scaler whose loss never meets the wrapper stays the rank's own") {
  ScaledJob job;
  job.backward(job.ddp(1.0));
  if (is_last_rank()) {
    const Tensor weight = ones({2}, {.requires_grad = true});
    optim::SGD optimizer({weight});
    amp::GradScaler scaler({.init_scale = 64});
    scaler.scale((weight * spoilt()).sum()).backward();
    scaler.step(optimizer);
    scaler.update();
    CHECK(scaler.get_scale() == 32);
  }
  if (group().size() > 1) CHECK_ERROR(Graph([&] { job.scaler.step(job.optimizer); }), "Graph", "ranks");
  job.expect_step(0.75, 64);
}

}  // namespace
