#include <kiln/graph.h>
#include <kiln/nn.h>

#include <cmath>
#include <set>

#include "io/scratch.h"
#include "support/testing.h"

namespace kiln::test {
namespace {

using Values = std::vector<double>;

/// A parameter beside the published algorithm, run in doubles.
struct Subject {
  explicit Subject(const Tensor& tensor)
      : parameter(tensor.requires_grad_()),
        values(tensor.to_vector<double>()),
        first(values.size()),
        second(values.size()) {}

  void step(const optim::SGDOptions& options) {
    const Values gradient = parameter.grad().to_vector<double>();
    ++steps;
    for (std::size_t i = 0; i < values.size(); ++i) {
      double g = gradient[i] + options.weight_decay * values[i];
      if (options.momentum != 0) {
        first[i] = steps == 1 ? g : options.momentum * first[i] + (1 - options.dampening) * g;
        g = options.nesterov ? g + options.momentum * first[i] : first[i];
      }
      values[i] -= options.lr * g;
    }
  }

  void step(const optim::AdamWOptions& options) {
    const Values gradient = parameter.grad().to_vector<double>();
    const auto [beta1, beta2] = options.betas;
    ++steps;
    for (std::size_t i = 0; i < values.size(); ++i) {
      first[i] = beta1 * first[i] + (1 - beta1) * gradient[i];
      second[i] = beta2 * second[i] + (1 - beta2) * gradient[i] * gradient[i];
      const double mean = first[i] / (1 - std::pow(beta1, steps));
      const double deviation = std::sqrt(second[i] / (1 - std::pow(beta2, steps)));
      values[i] -= options.lr * (options.weight_decay * values[i] + mean / (deviation + options.eps));
    }
  }

  void check() const {
    const double slack = parameter.dtype() == float64 ? 1e-12 : parameter.dtype() == float32 ? 1e-5 : 5e-3;
    expect_close(parameter.cpu(),
                 tensor(values, {.dtype = parameter.dtype(), .device = Device()}).view(parameter.shape()),
                 Tolerance{slack, slack});
  }

  Tensor parameter;
  Values values;
  Values first;
  Values second;
  int steps = 0;
};

/// Parameters of every layout and of several chunks, each of which now and then has no gradient.
template <class Optimizer, class Options>
void check_trajectory(Options options, std::initializer_list<DType> dtypes) {
  Random random(5);
  std::vector<Subject> subjects;
  for (const DType dtype : dtypes) {
    subjects.emplace_back(random.dense({}, dtype));
    subjects.emplace_back(random.dense({0, 3}, dtype));
    subjects.emplace_back(random.dense({4099 * 2}, dtype));
    subjects.emplace_back(random.dense({10}, dtype).slice(0, 1));
  }
  subjects.emplace_back(random.dense({2, 3, 4, 5}).contiguous(channels_last));
  subjects.emplace_back(random.dense({12}).slice(0, 0, {}, 2));
  std::vector<Tensor> parameters;
  parameters.reserve(subjects.size());
  for (const Subject& subject : subjects) parameters.push_back(subject.parameter);

  Optimizer optimizer(parameters, options);
  for (int step = 0; step < 4; ++step) {
    optimizer.zero_grad();
    for (std::size_t i = 0; i < subjects.size(); ++i) {
      const Tensor& parameter = parameters[i];
      if (static_cast<int>(i % 5) == step) continue;
      parameter.set_grad(random.dense(parameter.shape(), parameter.dtype()));
      subjects[i].step(options);
    }
    optimizer.step();
    options.lr *= 0.5;
    optimizer.set_lr(options.lr);
  }
  for (const Subject& subject : subjects) subject.check();
}

TEST_CASE("SGD follows its definition") {
  using Options = optim::SGDOptions;
  check_trajectory<optim::SGD>(Options{.lr = 0.1, .dampening = 0.5, .weight_decay = 0.1}, {float32});
  check_trajectory<optim::SGD>(Options{.lr = 0.1, .momentum = 0.9, .dampening = 0.3}, {float32, float64});
  check_trajectory<optim::SGD>(Options{.lr = 0.1, .momentum = 0.8, .weight_decay = 0.1, .nesterov = true},
                               {float32});
}

TEST_CASE("AdamW follows its definition") {
  using Options = optim::AdamWOptions;
  check_trajectory<optim::AdamW>(Options{.lr = 0.1}, {float32, float16});
  check_trajectory<optim::AdamW>(Options{.lr = 0.1, .betas = {0.5, 0.7}, .eps = 0.1, .weight_decay = 0.3},
                                 {float64});
}

/// Three steps of a parameter that repeats three elements for more than a chunk. The last step is taken by a
/// fresh optimizer that has loaded the state, and each follows one that is skipped.
template <class Optimizer, class Options>
void expect_steps(const Options& options, const NestedList& expected,
                  std::initializer_list<std::string_view> state, Where where = Where()) {
  constexpr int repeats = 1367;
  const auto repeated = [](const Values& three) {
    std::vector<float> all;
    for (int i = 0; i < repeats; ++i) all.insert(all.end(), three.begin(), three.end());
    return tensor(all);
  };
  const Tensor parameter = repeated({1, -2, 0.5}).requires_grad_();
  const auto step = [&](optim::Optimizer& optimizer, const Values& gradient) {
    parameter.set_grad(repeated(gradient));
    optimizer.step_unless(tensor(true));
    optimizer.step_unless(tensor({false}));
  };
  Optimizer first({parameter}, options);
  step(first, {3, -1, 0.25});
  step(first, {0.5, 2, -0.5});
  Optimizer resumed({parameter});
  resumed.load_state_dict(first.state_dict());
  step(resumed, {-0.1, 0.1, 4});
  for (const int row : {0, repeats - 1})
    expect_values(parameter.view({repeats, 3})[row], expected, Tolerance{0, 5e-7}, where);

  std::set<std::string> names;
  for (const auto& item : resumed.state_dict()) {
    if (item.first.starts_with("state.0.")) names.insert(item.first.substr(8));
  }
  CHECK(names == std::set<std::string>(state.begin(), state.end()));
}

TEST_CASE("the optimizers have PyTorch's values and names, also across a resumption and skipped steps") {
  using optim::AdamOptions, optim::RMSprop, optim::RMSpropOptions;
  expect_steps<optim::SGD>(
      optim::SGDOptions{.lr = 0.1, .momentum = 0.9, .weight_decay = 0.1, .maximize = true},
      {1.830509, -1.767968, 0.844492}, {"momentum_buffer", "step"});
  expect_steps<optim::Adam>(AdamOptions{}, {0.997632499, -1.99967738, 0.498772578},
                            {"exp_avg", "exp_avg_sq", "step"});
  expect_steps<optim::Adam>(
      AdamOptions{.lr = 0.1, .betas = {0.8, 0.5}, .weight_decay = 0.3, .amsgrad = true, .maximize = true},
      {1.18715831, -1.98810585, 0.587349079}, {"exp_avg", "exp_avg_sq", "max_exp_avg_sq", "step"});
  expect_steps<optim::AdamW>(
      optim::AdamWOptions{.lr = 0.1, .betas = {0.8, 0.5}, .weight_decay = 0.3, .amsgrad = true},
      {0.714662866, -1.79568255, 0.348841072}, {"exp_avg", "exp_avg_sq", "max_exp_avg_sq", "step"});
  expect_steps<RMSprop>(RMSpropOptions{}, {0.886798448, -1.99402692, 0.390483442}, {"square_avg", "step"});
  expect_steps<RMSprop>(RMSpropOptions{.alpha = 0.7, .weight_decay = 0.2, .centered = true},
                        {0.971670803, -1.98991529, 0.471776532}, {"grad_avg", "square_avg", "step"});
  expect_steps<RMSprop>(RMSpropOptions{.alpha = 0.7, .momentum = 0.5, .maximize = true},
                        {1.03644909, -2.00568089, 0.524827143}, {"momentum_buffer", "square_avg", "step"});
  expect_steps<RMSprop>(RMSpropOptions{.alpha = 0.7, .eps = 0.1, .momentum = 0.5, .centered = true},
                        {0.959337261, -1.99416564, 0.479249222},
                        {"grad_avg", "momentum_buffer", "square_avg", "step"});
}

TEST_CASE("a state loads only into its own kind of optimizer") {
  const Tensor weight = ones({2}, {.requires_grad = true});
  optim::Adam adam({weight});
  optim::AdamW adamw({weight}, {.lr = 0.5});
  CHECK_ERROR(adam.load_state_dict(adamw.state_dict()), "the state of 'AdamW'", "this Adam,");
  CHECK_ERROR(adamw.load_state_dict(adam.state_dict()), "the state of 'Adam'", "this AdamW");
  CHECK(adamw.lr() == 0.5);
}

TEST_CASE("a checkpoint of release 0.2.0 loads into SGD and AdamW, and not into Adam") {
  const auto number = [](double value) { return tensor(value, {.dtype = float64}); };
  NamedTensors sgd_file{{"format_version", tensor(1)},
                        {"rng_state", tensor({7, 0})},
                        {"model.weight", tensor({{1.0, 2.0}})},
                        {"optimizer.format_version", tensor(1)},
                        {"optimizer.param_groups.0.params", tensor(1)},
                        {"optimizer.param_groups.0.lr", number(0.5)},
                        {"optimizer.param_groups.0.weight_decay", number(0)},
                        {"optimizer.state.0.step", number(1)}};
  NamedTensors adamw_file = sgd_file;
  sgd_file.insert_or_assign("optimizer.param_groups.0.momentum", number(0.5));
  sgd_file.insert_or_assign("optimizer.param_groups.0.dampening", number(0));
  sgd_file.insert_or_assign("optimizer.param_groups.0.nesterov", number(0));
  sgd_file.insert_or_assign("optimizer.state.0.momentum_buffer", tensor({{2.0, 4.0}}));
  adamw_file.insert_or_assign("optimizer.param_groups.0.beta1", number(0.5));
  adamw_file.insert_or_assign("optimizer.param_groups.0.beta2", number(0.5));
  adamw_file.insert_or_assign("optimizer.param_groups.0.eps", number(0));
  adamw_file.insert_or_assign("optimizer.state.0.exp_avg", tensor({{0.5, -1.0}}));
  adamw_file.insert_or_assign("optimizer.state.0.exp_avg_sq", tensor({{0.5, 0.5}}));

  const ScratchFolder scratch;
  const std::string path = scratch.path("old.safetensors");
  nn::Linear net(2, 1, {.bias = false});
  net.weight.set_grad(tensor({{1.0, 1.0}}));
  const auto resume = [&](const NamedTensors& file, optim::Optimizer&& optimizer) {
    save(file, path);
    nn::load_checkpoint(path, net, optimizer);
    optimizer.step();
  };
  resume(sgd_file, optim::SGD(net.parameters(), {.maximize = true}));
  expect_values(net.weight, {{0.0, 0.5}});
  resume(adamw_file, optim::AdamW(net.parameters(), {.amsgrad = true}));
  expect_values(net.weight, {{0.5, 2.0}}, Tolerance{1e-6, 0});
  CHECK_ERROR(resume(adamw_file, optim::Adam(net.parameters())), "this Adam,", "kind.Adam");
}

TEST_CASE("options have names, groups give their parameters, and a graph refuses a switch of kernels") {
  const Tensor a = ones({2}, {.requires_grad = true});
  const Tensor b = ones({3}, {.requires_grad = true});
  optim::Adam adam({a});
  adam.add_param_group({b}, {});
  CHECK(adam.parameters().size() == 2);
  CHECK(adam.parameters(1).at(0).is_same(b));
  adam.set_option("beta1", 0.25);
  CHECK(adam.options(1).betas[0] == 0.25);
  CHECK(adam.option("beta2") == 0.999);
  CHECK_ERROR(adam.set_option("beta1", 1), "set_option", "betas");
  CHECK_ERROR(adam.option("momentum"), "Adam has no option 'momentum'", "lr, beta1");
  CHECK_ERROR(adam.step_unless(tensor(1)), "step_unless", "bool", "int64");
  CHECK_ERROR(optim::RMSprop({a}, {.alpha = -1}), "RMSprop", "alpha");

  a.set_grad(tensor({1.0, 1.0}));
  const Graph graph([&] { adam.step(); });
  adam.set_option("amsgrad", 1, 0);
  CHECK(adam.state_dict().contains("state.0.max_exp_avg_sq"));
  CHECK_ERROR(graph.replay(), "amsgrad", "capture the step again");
  adam.set_option("amsgrad", 0, 0);
  adam.set_option("maximize", 1);
  graph.replay();
  expect_values(a, {1.001, 1.001}, Tolerance{1e-6, 0});
}

TEST_CASE("a step of 161 parameters takes six launches and no memory") {
  std::vector<Tensor> parameters;
  for (int i = 0; i < 161; ++i) {
    parameters.push_back(zeros({1 + i}, {.requires_grad = true}));
    parameters.back().set_grad(full({1 + i}, static_cast<double>(i)));
  }
  optim::SGD optimizer(parameters, {.lr = 1, .momentum = 0.5});
  const std::int64_t allocations = memory_stats().allocations;
  CHECK(count_launches([&] { optimizer.step(); }) == 6);
  CHECK(memory_stats().allocations == allocations);
  for (int i = 0; i < 161; ++i) CHECK(parameters[i].to_vector<int>() == std::vector<int>(1 + i, -i));
}

TEST_CASE("each group has its own options, and an optimizer follows its module") {
  nn::LayerNorm norm(2);
  optim::SGD optimizer({norm.weight}, {.lr = 1, .momentum = 0.5});
  CHECK(optimizer.add_param_group({norm.bias}, {.lr = 0.25}) == 1);
  const auto step = [&] {
    optimizer.zero_grad();
    (norm.weight + norm.bias).sum().backward();
    optimizer.step();
  };
  step();
  norm.to(Device(), float64);
  step();
  expect_values(norm.weight, {-1.5, -1.5});
  expect_values(norm.bias, {-0.5, -0.5});

  norm.to(default_device(), float32);
  optimizer.set_lr(2, 0);
  optimizer.set_options({.lr = 1, .momentum = 0.5, .dampening = 0.5}, 1);
  step();
  step();
  expect_values(norm.weight, {-8.75, -8.75});
  expect_values(norm.bias, {-2.5, -2.5});
  CHECK(optimizer.lr(0) == 2);
  CHECK(optimizer.options(1).dampening == 0.5);
}

TEST_CASE("backward refuses a parameter that a step has changed since the forward pass") {
  const Tensor weight = ones({2}, {.requires_grad = true});
  optim::SGD optimizer({weight});
  const Tensor loss = (weight * weight).sum();
  loss.backward({}, true);
  optimizer.step();
  CHECK_THROWS_AS(loss.backward(), Error);
}

TEST_CASE("replays of a captured step count steps and see a new learning rate") {
  const optim::AdamWOptions options{.lr = 0.1};
  const Tensor eager = Random(2).dense({5}).requires_grad_();
  const Tensor captured = eager.detach().clone();
  optim::AdamW eager_optimizer({eager}, options);
  // The state of a frozen parameter is made at its first step, which here is the captured one.
  optim::AdamW optimizer({captured}, options);
  captured.requires_grad_();
  const auto step = [](const Tensor& weight, optim::Optimizer& own) {
    (weight * weight).sum().backward();
    own.step();
    own.zero_grad();
  };
  const Graph graph([&] {
    CHECK_THROWS_AS(optimizer.set_lr(1), Error);
    step(captured, optimizer);
  });
  for (const double lr : {0.1, 0.1, 0.5, 0.02}) {
    optimizer.set_lr(lr);
    graph.replay();
    eager_optimizer.set_lr(lr);
    step(eager, eager_optimizer);
    expect_equal(captured, eager);
  }
  CHECK(optimizer.state_dict()["state.0.step"].item<int>() == 4);
}

TEST_CASE("optimizers refuse bad parameters, options and states") {
  const Tensor weight = ones({4}, {.requires_grad = true});
  CHECK_ERROR(optim::SGD(std::vector<Tensor>{}), "SGD", "empty");
  CHECK_ERROR((optim::SGD({weight, weight})), "parameter 1", "already");
  CHECK_ERROR((optim::SGD({weight, weight.detach()[1]})), "parameter 1", "overlaps");
  CHECK_ERROR(optim::SGD({weight * 2}), "parameter 0", "leaf");
  CHECK_ERROR(optim::SGD({arange(3)}), "floating-point", "int64");
  CHECK_ERROR(optim::SGD({weight}, {.nesterov = true}), "nesterov");
  CHECK_ERROR((optim::AdamW({weight}, {.betas = {0.9, 1}})), "AdamW", "betas");

  optim::SGD optimizer({weight}, {.lr = 0.5, .momentum = 0.9});
  CHECK_ERROR(optimizer.set_lr(NAN), "set_lr", "nan");
  CHECK_ERROR(optimizer.lr(1), "no group 1");
  CHECK_ERROR(optimizer.load_state_dict({}), "format_version");
  CHECK_ERROR(optimizer.load_state_dict(
                  optim::SGD({ones({3}, {.requires_grad = true})}, {.momentum = 0.1}).state_dict()),
              "'state.0.momentum_buffer' is [3] and should be [4]");
  CHECK_ERROR((optimizer.load_state_dict(optim::SGD({weight, ones({1})}).state_dict())), "2 parameters");
  NamedTensors damaged = optimizer.state_dict();
  damaged.insert_or_assign("param_groups.0.lr", tensor(-1.0));
  CHECK_ERROR(optimizer.load_state_dict(damaged), "lr", "-1");
  CHECK(optimizer.lr() == 0.5);
}

TEST_CASE("a step refuses a gradient that no longer fits its parameter, before anything changes") {
  const Tensor sound = ones({2}, {.requires_grad = true});
  const Tensor weight = ones({2, 3}, {.requires_grad = true});
  optim::SGD optimizer({sound, weight});
  sound.set_grad(ones({2}));
  for (const Tensor& unfit : {empty({1, 3}), empty(6), empty({2, 3}, {.dtype = float16})}) {
    weight.set_grad(ones({2, 3}));
    weight.grad().set_data(unfit);
    CHECK_ERROR(optimizer.step(), "step", "gradient", "its parameter is float32 [2, 3]");
  }
  expect_values(sound, {1, 1});
}

TEST_CASE("a later group may be empty") {
  const Tensor weight = ones({2}, {.requires_grad = true});
  optim::SGD optimizer({weight}, {.lr = 0.25});
  CHECK(optimizer.add_param_group(std::vector<Tensor>{}, {.lr = 1, .momentum = 0.5}) == 1);
  const NamedTensors state = optimizer.state_dict();
  optimizer.set_lr(0.5);
  optimizer.load_state_dict(state);
  CHECK(optimizer.lr(1) == 1);
  weight.sum().backward();
  optimizer.step();
  expect_values(weight, {0.75, 0.75});
}

}  // namespace
}  // namespace kiln::test
