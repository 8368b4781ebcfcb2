// The further results and arguments that ATen's forms of the layers have.

#include <kiln/table.h>

#include <cmath>

#include "support/testing.h"

namespace kiln::test {
namespace {

Tensors results_of(std::string_view name, const std::vector<table::Keyword>& arguments) {
  const table::Value list = table::call(name, arguments);
  Tensors results;
  for (const table::Value& item : list.items()) results.push_back(item.tensor());
  return results;
}

TEST_CASE("native normalisations give their statistics, and skip that work for first_only") {
  const Tensor x = tensor({{0.0, 4.0}, {1.0, 9.0}});
  std::vector<table::Keyword> arguments{
      {"input", x}, {"normalized_shape", 2}, {"weight", {}}, {"bias", {}}, {"eps", 0}};
  const Tensors layer = results_of("native_layer_norm", arguments);
  expect_values(layer[0], {{-1, 1}, {-1, 1}});
  expect_values(layer[1], {{2}, {5}});
  expect_values(layer[2], {{0.5}, {0.25}});
  arguments.push_back({"first_only", true});
  CHECK(count_launches([&] { CHECK(results_of("native_layer_norm", arguments).size() == 1); }) == 1);

  const Tensors group = results_of(
      "native_group_norm",
      {{"input", x}, {"weight", {}}, {"bias", {}}, {"N", 2}, {"C", 2}, {"HxW", 1}, {"group", 1}, {"eps", 0}});
  expect_values(group[1], {{2}, {5}});
  expect_values(group[2], {{0.5}, {0.25}});
}

TEST_CASE("a functional batch norm returns its running statistics, and leaves the given ones") {
  const Tensor mean = zeros(1);
  const Tensors results =
      results_of("_native_batch_norm_legit_functional", {{"input", tensor({{0.0}, {4.0}})},
                                                         {"weight", {}},
                                                         {"bias", {}},
                                                         {"running_mean", mean},
                                                         {"running_var", ones(1)},
                                                         {"training", true},
                                                         {"momentum", 0.5},
                                                         {"eps", 12}});
  REQUIRE(results.size() == 5);
  expect_values(results[0], {{-0.5}, {0.5}});
  expect_values(cat({results[1], results[2], results[3], results[4], mean}), {2, 0.25, 1, 4.5, 0});
}

TEST_CASE("the fused forms of attention differ in where a causal mask starts") {
  const std::vector<table::Keyword> arguments{{"query", zeros({1, 1, 1, 2})},
                                              {"key", ones({1, 1, 2, 2})},
                                              {"value", tensor({2.0, 4.0}).view({1, 1, 2, 1})},
                                              {"is_causal", true}};
  const Tensors from_start = results_of("_scaled_dot_product_flash_attention_for_cpu", arguments);
  expect_values(cat({from_start[0].flatten(), from_start[1].flatten()}), {2, 0});
  const Tensors from_end = results_of("_scaled_dot_product_flash_attention", arguments);
  CHECK(from_end.size() == 9);
  expect_values(cat({from_end[0].flatten(), from_end[1].flatten()}), {3, std::log(2.0)});
}

TEST_CASE("an upsampling's scale places the pixels, whatever its size") {
  const Tensor x = arange(4.0).view({1, 1, 4});
  expect_values(
      table::call("upsample_nearest1d", {{"input", x}, {"output_size", Dims(3)}, {"scales", 2.0}}).tensor(),
      {{{0, 0, 1}}});
  CHECK_ERROR((table::call("upsample_nearest2d", {{"input", x}, {"output_size", Dims(3)}})),
              "upsample_nearest2d", "[1, 1, 4]");
}

}  // namespace
}  // namespace kiln::test
