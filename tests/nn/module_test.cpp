#include <kiln/nn.h>

#include <cmath>
#include <thread>

#include "io/scratch.h"

namespace kiln::test {
namespace {

using Names = std::vector<std::string>;

template <class Items>
Names names_of(const Items& items) {
  Names names;
  for (const auto& item : items) names.push_back(item.first);
  return names;
}

NamedTensors snapshot(const nn::Module& module) {
  NamedTensors copy;
  for (const auto& [name, tensor] : module.state_dict()) copy.insert_or_assign(name, tensor.clone());
  return copy;
}

void expect_state(const nn::Module& module, const NamedTensors& expected, Where where = Where()) {
  for (const auto& [name, tensor] : module.state_dict()) expect_equal(tensor, expected[name], where);
}

struct Net : nn::Layer {
  explicit Net(std::int64_t classes = 2) : head(register_module("head", nn::Linear(4, classes))) {}

  Tensor forward(const Tensor& x) const override { return head(body(x)) * scale; }

  nn::Sequential& body = register_module("body", nn::Sequential(nn::Linear(3, 4, {.bias = false}), nn::ReLU(),
                                                                nn::Dropout(0.5), nn::LayerNorm(4)));
  nn::Linear& head;
  Tensor& scale = register_parameter("scale", full({}, 2.0));
  Tensor& calls = register_buffer("calls", zeros({}, {.dtype = int64}));
  Tensor& mask = register_buffer("mask", ones({4}), {.persistent = false});
};

struct Tied : nn::Module {
  Tied() { head.weight = words.weight; }

  nn::Embedding& words = register_module("words", nn::Embedding(5, 3));
  nn::Linear& head = register_module("head", nn::Linear(3, 5, {.bias = false}));
};

TEST_CASE("a module's slots hold its own tensors, and assigning to one replaces the member") {
  Net net;
  const std::vector<nn::TensorSlot> slots = net.slots();
  REQUIRE(slots.size() == 3);
  CHECK((slots[0].name == "scale" && slots[0].is_parameter));
  CHECK((slots[1].name == "calls" && !slots[1].is_parameter && slots[1].is_persistent));
  CHECK((slots[2].name == "mask" && !slots[2].is_persistent));
  *slots[0].tensor = full({}, 5.0);
  CHECK(net.scale.item<float>() == 5);
  CHECK_FALSE(net.body[0].slots()[1].tensor->defined());
}

TEST_CASE("a module lists its members under PyTorch's names and in its order") {
  Net net;
  CHECK(names_of(net.named_parameters()) ==
        Names{"scale", "body.0.weight", "body.3.weight", "body.3.bias", "head.weight", "head.bias"});
  CHECK(names_of(net.named_buffers()) == Names{"calls", "mask"});
  CHECK(names_of(net.state_dict()) ==
        Names{"body.0.weight", "body.3.bias", "body.3.weight", "calls", "head.bias", "head.weight", "scale"});
  CHECK(names_of(net.named_modules()) == Names{"", "body", "body.0", "body.1", "body.2", "body.3", "head"});
  CHECK(net.modules<nn::Linear>().size() == 2);
  CHECK(net.body[-1].parameters().size() == 2);
  CHECK(net.scale.requires_grad());
  CHECK(to_string(net) ==
        "Net(\n"
        "  (body): Sequential(\n"
        "    (0): Linear(in_features=3, out_features=4, bias=False)\n"
        "    (1): ReLU()\n"
        "    (2): Dropout(p=0.5, inplace=False)\n"
        "    (3): LayerNorm((4,), eps=1e-05, elementwise_affine=True, bias=True)\n"
        "  )\n"
        "  (head): Linear(in_features=4, out_features=2, bias=True)\n"
        ")");
}

TEST_CASE("a module's references survive a move") {
  auto first = std::make_unique<Net>();
  const Tensor weight = first->head.weight;
  nn::Sequential outer;
  const Net& moved = outer.append("net", std::move(*first));
  CHECK_ERROR(first->parameters(), "moved from");
  first.reset();
  CHECK(moved.head.weight.is_same(weight));
  CHECK(outer.state_dict().contains("net.head.weight"));
  expect_shape(outer(ones({5, 3})), {5, 2});
}

TEST_CASE("modules refuse bad names and sizes") {
  Net net;
  CHECK_ERROR(net.register_buffer("head", ones({1})), "register_buffer", "already", "'head'");
  CHECK_ERROR(net.register_parameter("a.b", ones({1})), "register_parameter", "dot");
  CHECK_ERROR(net.register_parameter("twice", net.scale * 2), "'twice'", "leaf");
  CHECK_ERROR(net.register_module("none", std::unique_ptr<nn::Layer>()), "null");
  CHECK_ERROR(net.body[4], "Sequential", "4");
  CHECK_ERROR(net.to(int32), "floating-point", "int32");
  CHECK_ERROR(nn::Linear(-1, 2), "Linear", "in_features", "-1");
  CHECK_ERROR(nn::Embedding(4, 2, {.padding_idx = 4}), "Embedding", "padding_idx 4");
  CHECK_ERROR(nn::Dropout(1.5), "Dropout", "1.5");
  CHECK_ERROR(nn::GELU({.approximate = "fast"}), "GELU", "fast");
  CHECK_ERROR(nn::init::kaiming_normal_(net.scale), "kaiming_normal_", "[]");
}

TEST_CASE("initial values have PyTorch's distributions") {
  manual_seed(1);
  const auto deviation = [](const Tensor& tensor) { return tensor.std().item<double>(); };
  const nn::Linear linear(100, 40);
  CHECK(linear.weight.abs().max().item<double>() == doctest::Approx(0.1).epsilon(0.001));
  CHECK(linear.bias.abs().max().item<double>() <= 0.1);
  const nn::Embedding words(40, 100, {.padding_idx = -1});
  expect_equal(words.weight[39], zeros({100}));
  CHECK(deviation(words.weight) == doctest::Approx(1).epsilon(0.03));

  const Tensor weight = empty({50, 8, 2, 5}, {.requires_grad = true});
  const auto ratio = [&](double variance) { return deviation(weight) / std::sqrt(variance); };
  nn::init::kaiming_normal_(weight, {.mode = "fan_out", .nonlinearity = "relu"});
  CHECK(ratio(2.0 / 500) == doctest::Approx(1).epsilon(0.02));
  nn::init::kaiming_uniform_(weight, {.a = 1});
  CHECK(ratio(1.0 / 80) == doctest::Approx(1).epsilon(0.02));
  nn::init::xavier_uniform_(weight, 3);
  CHECK(ratio(18.0 / 580) == doctest::Approx(1).epsilon(0.02));
}

TEST_CASE("eval mode reaches every descendant, and threads may then share the module") {
  manual_seed(2);
  Net net;
  const Tensor x = Random(1).dense({16, 3});
  CHECK_FALSE(net(x).equal(net(x)));
  net.eval();
  CHECK_FALSE(net.body[2].is_training());
  const Tensor expected = net(x).cpu();
  std::vector<Tensor> results(3);
  std::vector<std::thread> threads;
  threads.reserve(results.size());
  for (Tensor& result : results) threads.emplace_back([&net, &x, &result] { result = net(x).cpu(); });
  for (std::thread& thread : threads) thread.join();
  for (const Tensor& result : results) expect_equal(result, expected);
}

TEST_CASE("converting a module reaches old handles and gradients, and leaves integers alone") {
  Net net;
  const Tensor handle = net.head.weight;
  const Tensor before = handle.detach().clone();
  const Tensor old_view = handle.t();
  const Tensor old_loss = handle.sum();
  const Tensor unused_loss = net.head.bias.sum();
  old_loss.backward();
  net.to(Device(), float64);
  expect_equal(handle, before.to(Device(), float64));
  expect_equal(handle.grad(), ones_like(handle));
  expect_equal(old_view, before.t());
  expect_dtype(net.calls, int64);
  expect_dtype(net.mask, float64);
  CHECK(net.calls.device().is_cpu());

  // A tape from before the conversion neither rounds the new gradients nor misreads its own.
  net.zero_grad();
  (handle * 0.1).sum().backward();
  CHECK(handle.grad()[0][0].item<double>() == 0.1);
  unused_loss.backward();
  expect_equal(net.head.bias.grad(), ones_like(net.head.bias));
  net.zero_grad(false);
  expect_equal(handle.grad(), zeros_like(handle));
  CHECK_FALSE(net.requires_grad_(false).parameters()[0].requires_grad());
}

TEST_CASE("converting a module gives the old memory back") {
  // The first random numbers leave the generator's state on the device.
  rand({1});
  const std::int64_t start = memory_stats().allocated_bytes;
  {
    nn::Linear linear(256, 256, {.bias = false});
    linear.to(float64).to(float32).to(float64);
    synchronize();
    CHECK(memory_stats().allocated_bytes - start < 256 * 256 * (8 + 4));
  }
  CHECK(memory_stats().allocated_bytes == start);
}

TEST_CASE("a state that does not fit lists every name and changes nothing, unless the load is not strict") {
  Net net;
  const NamedTensors before = snapshot(net);
  std::vector<NamedTensors::Item> items{{"spare", ones({1})}};
  for (const auto& item : Net(7).state_dict()) {
    if (item.first != "scale") items.push_back(item);
  }
  const NamedTensors other(items);
  CHECK_ERROR(net.load_state_dict(other), "load_state_dict", "missing (1): 'scale'", "extra (1): 'spare'",
              "misshapen (2): 'head.weight' is [7, 4] and should be [2, 4], 'head.bias' is [7]");
  expect_state(net, before);

  const nn::IncompatibleKeys skipped = net.load_state_dict(other, {.strict = false});
  CHECK(skipped.missing_keys == Names{"scale"});
  CHECK(skipped.unexpected_keys == Names{"spare"});
  CHECK(skipped.misshapen_keys == Names{"head.weight", "head.bias"});
  expect_equal(net.state_dict()["body.0.weight"], other["body.0.weight"]);
  expect_equal(net.head.weight, before["head.weight"]);
}

TEST_CASE("a state may be made of the module's own tensors") {
  nn::LayerNorm norm(3);
  norm.load_state_dict({{"weight", norm.bias}, {"bias", norm.weight}});
  expect_values(norm.weight, {0, 0, 0});
  expect_values(norm.bias, {1, 1, 1});
}

TEST_CASE_FIXTURE(ScratchFolder, "tied parameters are listed once, stay tied, and load from either name") {
  Tied tied;
  CHECK(names_of(tied.named_parameters()) == Names{"words.weight"});
  tied.save(path("tied.safetensors"));
  CHECK(names_of(load_safetensors(path("tied.safetensors"))) == Names{"head.weight", "words.weight"});

  Tied other;
  other.to(float64).load(path("tied.safetensors"));
  CHECK(other.head.weight.is_same(other.words.weight));
  expect_equal(other.head.weight, tied.words.weight.to(float64));
  other.load_state_dict({{"head.weight", ones({5, 3})}});
  expect_equal(other.words.weight, ones({5, 3}, {.dtype = float64}));
  CHECK_ERROR(Net().load(path("tied.safetensors")), "load", "tied.safetensors", "missing");
}

TEST_CASE_FIXTURE(ScratchFolder, "training resumes from a checkpoint bit for bit") {
  const auto train = [](const Net& net, optim::Optimizer& optimizer) {
    for (int step = 0; step < 3; ++step) {
      optimizer.zero_grad();
      net(randn({16, 3})).sum().backward();
      optimizer.step();
    }
  };
  manual_seed(3);
  Net net;
  optim::AdamW optimizer(net.parameters(), {.lr = 0.1, .betas = {0.8, 0.9}});
  train(net, optimizer);
  nn::save_checkpoint(path("run"), net, optimizer, {{"epoch", tensor(4)}});
  const NamedTensors saved = snapshot(net);
  train(net, optimizer);

  Net resumed;
  const NamedTensors fresh = snapshot(resumed);
  const RngState rng = get_rng_state();
  optim::SGD other_kind(resumed.parameters(), {.momentum = 0.9});
  CHECK_ERROR(nn::load_checkpoint(path("run"), resumed, other_kind), "load_checkpoint", "SGD", "exp_avg");
  expect_state(resumed, fresh);
  CHECK(get_rng_state().offset == rng.offset);

  optim::AdamW resumed_optimizer(resumed.parameters());
  Net wider(3);
  CHECK_ERROR(nn::load_checkpoint(path("run"), wider, resumed_optimizer), "misshapen", "head.weight");
  CHECK(resumed_optimizer.lr() == 1e-3);

  CHECK(nn::load_checkpoint(path("run"), resumed, resumed_optimizer)["epoch"].item<int>() == 4);
  train(resumed, resumed_optimizer);
  expect_state(resumed, net.state_dict());

  // A program that only infers takes the weights from the same file.
  resumed.load(path("run"));
  expect_state(resumed, saved);
  net.save(path("weights"));
  CHECK_ERROR(nn::load_checkpoint(path("weights"), net, optimizer), "weights' is not a checkpoint");
  NamedTensors later = load_safetensors(path("run"));
  later.insert_or_assign("format_version", tensor(2));
  save(later, path("later.safetensors"));
  CHECK_ERROR(nn::load_checkpoint(path("later.safetensors"), net, optimizer), "format version 2");
}

TEST_CASE("a Sequential takes a hundred thousand layers, which quadratic time would not allow" *
          doctest::timeout(30)) {
  nn::Sequential tower;
  for (int i = 0; i < 100'000; ++i) tower.append(nn::Identity());
  CHECK(tower.size() == 100'000);
  CHECK_ERROR(tower.append("54321", nn::Identity()), "already", "'54321'");
}

}  // namespace
}  // namespace kiln::test
