// The expected rates are PyTorch's, for the second of two groups that start at 0.1 and 0.3.

#include <cmath>

#include "support/testing.h"

namespace kiln::test {
namespace {

using optim::LRScheduler;
using Rates = std::vector<double>;

optim::SGD two_groups() {
  optim::SGD optimizer({zeros({1}, {.requires_grad = true})}, {.lr = 0.1});
  optimizer.add_param_group({zeros({1}, {.requires_grad = true})}, {.lr = 0.3});
  return optimizer;
}

/// Also resumes from the state before each step, with a schedule and an optimizer that are made afresh.
template <class Make, class Step>
void expect_rates(const Make& make, const Rates& expected, const Step& step) {
  optim::SGD optimizer = two_groups();
  auto schedule = make(optimizer);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    CAPTURE(i);
    CHECK(std::abs(optimizer.lr(1) - expected[i]) < 1e-14);
    CHECK(schedule.get_last_lr() == Rates{optimizer.lr(0), optimizer.lr(1)});
    optim::SGD resumed_optimizer = two_groups();
    auto resumed = make(resumed_optimizer);
    resumed_optimizer.load_state_dict(optimizer.state_dict());
    resumed.load_state_dict(schedule.state_dict());
    step(schedule, i);
    step(resumed, i);
    CHECK(resumed.get_last_lr() == schedule.get_last_lr());
  }
}

template <class Make>
void expect_rates(const Make& make, const Rates& expected) {
  expect_rates(make, expected, [](LRScheduler& schedule, std::size_t) { schedule.step(); });
}

TEST_CASE("each learning-rate schedule gives PyTorch's rates, also after it is resumed") {
  expect_rates([](auto& o) { return optim::StepLR(o, 3); }, {0.3, 0.3, 0.3, 0.03, 0.03, 0.03, 0.003});
  expect_rates(
      [](auto& o) {
        return optim::MultiStepLR(o, {5, 2, 2, 0}, 0.5);
      },
      {0.15, 0.15, 0.0375, 0.0375, 0.0375, 0.01875, 0.01875});
  expect_rates([](auto& o) { return optim::ExponentialLR(o, 0.5); }, {0.3, 0.15, 0.075});
  expect_rates([](auto& o) { return optim::CosineAnnealingLR(o, 3, 0.02); },
               {0.3, 0.23, 0.09, 0.02, 0.09, 0.23, 0.3, 0.23});
  expect_rates([](auto& o) { return optim::LinearLR(o); }, {0.1, 0.14, 0.18, 0.22, 0.26, 0.3, 0.3});
  expect_rates(
      [](auto& o) {
        return optim::LinearLR(o, {1, 0, 6});
      },
      {0.3, 0.25, 0.2, 0.15, 0.1, 0.05, 0, 0});
  expect_rates([](auto& o) { return optim::ConstantLR(o); }, {0.1, 0.1, 0.1, 0.1, 0.1, 0.3, 0.3});
  expect_rates(
      [](auto& o) {
        return optim::LambdaLR(o, {[](double) { return 1; }, [](double step) { return step / 4; }});
      },
      {0, 0.075, 0.15});
}

TEST_CASE("in a SequentialLR each schedule takes over from the base rates") {
  expect_rates(
      [](auto& o) {
        return optim::SequentialLR(o, {optim::LinearLR(o, {0.25, 1, 3}), optim::CosineAnnealingLR(o, 4)},
                                   {3});
      },
      {0.075, 0.15, 0.225, 0.3, 0.256066017177982, 0.15, 0.0439339828220179, 0});
  expect_rates(
      [](auto& o) {
        return optim::SequentialLR(
            o,
            {optim::ExponentialLR(o, 0.5), optim::ConstantLR(o, {0.5, 1}), optim::MultiStepLR(o, {0, 1}, 0.5),
             optim::LambdaLR(o, [](double step) { return step + 2; })},
            {2, 4, 6});
      },
      {0.3, 0.15, 0.15, 0.3, 0.15, 0.075, 0.6, 0.9});
}

TEST_CASE("learning-rate schedules on one optimizer chain") {
  optim::SGD optimizer = two_groups();
  optim::ConstantLR constant(optimizer, {.factor = 0.5, .total_iters = 2});
  optim::ExponentialLR exponential(optimizer, 0.5);
  optim::CosineAnnealingLR cosine(optimizer, 4);
  for (const double rate :
       {0.15, 0.0640165042944955, 0.0375, 0.00549174785275224, 0.0, 0.0439339828220179, 0.075}) {
    CHECK(std::abs(optimizer.lr(1) - rate) < 1e-14);
    constant.step(), exponential.step(), cosine.step();
  }
}

TEST_CASE("ReduceLROnPlateau follows the metric as PyTorch's does") {
  const auto with = [](const Rates& metrics) {
    return [metrics](optim::ReduceLROnPlateau& schedule, std::size_t i) { schedule.step(metrics[i]); };
  };
  expect_rates(
      [](auto& o) {
        return optim::ReduceLROnPlateau(o,
                                        {.factor = 0.5, .patience = 1, .cooldown = 1, .min_lrs = {0, 0.05}});
      },
      {0.3, 0.3, 0.3, 0.3, 0.15, 0.15, 0.15, 0.075, 0.075, 0.075, 0.075, 0.075},
      with({5, 4, 4, 3.9999, 4, 4, 4, 4, NAN, 1, 1, 1}));
  expect_rates(
      [](auto& o) {
        return optim::ReduceLROnPlateau(
            o, {.mode = "max", .patience = 0, .threshold = 1, .threshold_mode = "abs", .eps = 1e-3});
      },
      {0.3, 0.3, 0.03, 0.03, 0.003, 0.003, 0.0003, 0.0003}, with({1, 1.5, 2.5, 2, 4, 0, 0, 0}));
}

/// Halves the rates after waits that double.
class Halving : public LRScheduler {
 public:
  explicit Halving(optim::Optimizer& optimizer, bool starts = true) : LRScheduler(optimizer) {
    if (starts) start();
  }

 private:
  Rates get_lr() override {
    Rates rates = current_lrs();
    if (static_cast<double>(last_epoch()) != next_) return rates;
    next_ *= 2;
    for (double& rate : rates) rate /= 2;
    return rates;
  }

  double& next_ = register_number("next", 1);
};

TEST_CASE("a user's learning-rate schedule keeps state of its own") {
  expect_rates([](auto& o) { return Halving(o); }, {0.3, 0.15, 0.075, 0.075, 0.0375, 0.0375});
  optim::SGD optimizer = two_groups();
  CHECK_ERROR(Halving(optimizer, false).step(), "start()");
}

TEST_CASE("a learning-rate schedule follows its optimizer, and acts between a graph's replays") {
  const Tensor weight = zeros({1}, {.requires_grad = true});
  weight.set_grad(ones({1}));
  optim::SGD first({weight}, {.lr = 1});
  optim::ExponentialLR schedule(first, 0.5);
  optim::SGD optimizer = std::move(first);
  {
    const Graph graph([&] { optimizer.step(); });
    for (int step = 0; step < 3; ++step) graph.replay(), schedule.step();
  }
  expect_values(weight, {-1.75});
  CHECK_ERROR(Graph([&] { schedule.step(); }), "ExponentialLR", "between replays");
  CHECK(schedule.last_epoch() == 3);
  optimizer.add_param_group({zeros({1}, {.requires_grad = true})}, {.lr = 4});
  schedule.step();
  CHECK(schedule.get_last_lr() == Rates{0.0625, 2});
  optimizer = two_groups();
  CHECK_ERROR(schedule.step(), "ExponentialLR", "optimizer has been destroyed");
  optim::StepLR orphan = [] {
    optim::SGD local = two_groups();
    return optim::StepLR(local, 1);
  }();
  CHECK_ERROR(orphan.step(), "optimizer has been destroyed");
}

TEST_CASE("bad learning-rate schedules and states are refused, and change nothing") {
  optim::SGD o = two_groups();
  optim::SGD other = two_groups();
  CHECK_ERROR(optim::StepLR(o, 0), "StepLR", "step_size");
  CHECK_ERROR(optim::ExponentialLR(o, NAN), "gamma");
  CHECK_ERROR(optim::LinearLR(o, {.start_factor = 0}), "start_factor");
  CHECK_ERROR(optim::ReduceLROnPlateau(o, {.mode = "least"}), "min or max");
  CHECK_ERROR(optim::ReduceLROnPlateau(o).LRScheduler::step(), "needs the metric");
  CHECK_ERROR(optim::SequentialLR(o, {optim::StepLR(o, 1)}, {2}), "one schedule more");
  CHECK_ERROR(optim::SequentialLR(o, {optim::StepLR(other, 1)}, {}), "this optimizer");
  optim::LambdaLR falling(o, [](double step) { return 1 - 2 * step; });
  CHECK_ERROR(falling.step(), "LambdaLR", "not negative", "step 1");
  CHECK_ERROR(falling.load_state_dict(optim::StepLR(other, 2).state_dict()), "this LambdaLR", "step_size");
  NamedTensors later = falling.state_dict();
  later.insert_or_assign("format_version", tensor(2));
  CHECK_ERROR(falling.load_state_dict(later), "format version 2");
  CHECK(falling.last_epoch() == 0);
  CHECK(o.lr(1) == 0.3);
}

}  // namespace
}  // namespace kiln::test
