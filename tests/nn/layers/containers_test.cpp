#include <kiln/nn.h>

#include <iterator>

#include "nn/layers/described.h"

namespace kiln::test {
namespace {

static_assert(std::forward_iterator<decltype(nn::Sequential().begin())>);

TEST_CASE("a ModuleList gives its modules by their type, and prints repeats once") {
  nn::ModuleList<nn::Linear> made(
      3, [](std::int64_t i) { return nn::Linear(2, i < 2 ? 2 : 5, {.bias = false}); });
  const nn::Linear& last = made[-1];
  const nn::ModuleList<nn::Linear> list = std::move(made);
  CHECK(&list[2] == &last);
  CHECK(described_state(list) == "0.weight[2, 2] 1.weight[2, 2] 2.weight[5, 2]");
  std::vector<std::int64_t> rows;
  for (const nn::Linear& linear : list) rows.push_back(linear.weight.size(0));
  CHECK(rows == std::vector<std::int64_t>{2, 2, 5});
  CHECK(to_string(list) ==
        "ModuleList(\n"
        "  (0-1): 2 x Linear(in_features=2, out_features=2, bias=False)\n"
        "  (2): Linear(in_features=2, out_features=5, bias=False)\n"
        ")");
  CHECK_ERROR(list[-4], "ModuleList", "-4", "3 items");

  nn::ModuleList mixed(nn::Conv1d(1, 1, 1), nn::Conv2d(1, 1, 1), nn::ConvTranspose2d(1, 1, 1));
  mixed.append(std::make_unique<nn::ReLU>());
  CHECK(mixed.size() == 4);
  CHECK(mixed.modules<nn::Conv2d>().size() == 1);
  CHECK(mixed.modules<nn::ConvNd>().size() == 2);
}

TEST_CASE("a ModuleDict keeps the order of insertion, and a ParameterList trains what it holds") {
  nn::ModuleDict<nn::Linear> heads;
  heads.insert("tags", nn::Linear(2, 3));
  heads.insert("class", nn::Linear(2, 1, {.bias = false}));
  CHECK_ERROR(heads.insert("tags", nn::Linear(1, 1)), "already", "'tags'");
  CHECK_ERROR(heads["size"], "ModuleDict", "'size'");
  CHECK((heads.contains("class") && !heads.contains("size")));
  std::string names;
  for (const auto& [name, head] : heads) names += &head == &heads[name] ? name + " " : "?";
  CHECK(names == "tags class ");
  CHECK(described_state(heads) == "tags.weight[3, 2] tags.bias[3] class.weight[1, 2]");

  nn::ParameterList scales({ones({3, 2}), ones({2})});
  scales.to(Device());
  CHECK(scales[-1].requires_grad());
  CHECK(to_string(scales) ==
        "ParameterList(\n"
        "    (0): Parameter containing: [float32 of size 3x2]\n"
        "    (1): Parameter containing: [float32 of size 2]\n"
        ")");
  scales[0] = scales[1];
  CHECK(described_state(scales) == "0[2]");
}

TEST_CASE("apply visits children before their parents") {
  auto net = nn::Sequential(nn::Sequential(nn::ReLU(), nn::Tanh()), nn::Sigmoid());
  std::string order;
  net.apply([&](nn::Module& module) { order += to_string(module).substr(0, 2); });
  CHECK(order == "ReTaSeSiSe");
}

}  // namespace
}  // namespace kiln::test
