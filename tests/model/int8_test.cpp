// Models whose weights are converted to int8 at load.

#include <set>

#include "model/files.h"

namespace kiln::test {
namespace {

const ModelOptions as_int8{.weights = int8};

Tensor logits_of(const Model& model) {
  return model({answer("text.in.0").to(model.device()), answer("text.in.1").to(model.device())})[0];
}

std::string parameter_names(const Model& model) {
  std::set<std::string> sorted;
  for (const auto& item : model.named_parameters()) sorted.insert(item.first);
  std::string names;
  for (const std::string& name : sorted) names += name + " ";
  return names;
}

TEST_CASE("int8 weights replace a model's matrices, a tied one once, and keep its answers") {
  for (const std::string name : {"text", "text-decomposed"}) {
    CAPTURE(name);
    const Model model = exported(name, as_int8);
    CHECK(parameter_names(model) == "block.norm.bias block.norm.weight block.qkv.bias ");
    const NamedTensors state = model.state_dict();
    expect_dtype(state["block.qkv.weight_int8"], int8);
    CHECK(state["head.weight_int8"].is_alias_of(state["embedding.weight_int8"]));
    const NoGradGuard no_grad;
    expect_close(logits_of(model), answer("text.out.0"), Tolerance{0, 0.03});
  }
}

TEST_CASE("int8 weights serve every form of a product, and a matrix with another use stays") {
  const NoGradGuard no_grad;
  for (const std::string name : {"products", "products-decomposed"}) {
    CAPTURE(name);
    const Model exact = exported(name);
    const Model model = exported(name, as_int8);
    CHECK(parameter_names(model) == "bias both_ways inner.bias summed ");
    const Tensor x = (arange(80).view({2, 40}) * 0.77).sin() * 0.2 + 0.1;
    for (const Tensor& input : {x, -x}) expect_close(model(input)[0], exact(input)[0], Tolerance{0, 0.05});
  }
}

TEST_CASE("a model with int8 weights refuses to give gradients") {
  const Model model = exported("text", as_int8);
  const Tensor logits = logits_of(model);
  CHECK(logits.grad_fn_name() == "Int8ModelBackward0");
  CHECK_ERROR(logits.sum().backward(), "int8", "inference");
  CHECK(!parameter(model, "block.norm.weight").grad().defined());
  CHECK_ERROR(exported("products", as_int8)(ones({2, 40}).requires_grad_()), "int8", "inference");
  CHECK_ERROR((exported("text", {.weights = float16})), "only be int8", "float16");
  CHECK_ERROR((exported("text", {.dtype = float64, .weights = int8})), "float64");
}

TEST_CASE("int8 weights are shared and loaded among int8 models only, and survive conversions") {
  const NoGradGuard no_grad;
  const Model first = exported("text", as_int8);
  const Tensor expected = logits_of(first);
  Model second = exported("text", as_int8);
  second.state_dict()["head.weight_scales"].zero_();
  CHECK(!logits_of(second).equal(expected));
  second.load_state_dict(first.state_dict());
  CHECK(logits_of(second).equal(expected));
  second.share_weights(first);
  CHECK(second.state_dict()["head.weight_int8"].is_alias_of(first.state_dict()["head.weight_int8"]));
  CHECK(logits_of(second).equal(expected));

  Model exact = exported("text");
  CHECK_ERROR(second.share_weights(exact), "missing", "weight_int8");
  CHECK_ERROR(exact.load_state_dict(first.state_dict()), "missing", "weight_int8");

  Model moved = exported("text", {.device = Device(), .weights = int8});
  CHECK_ERROR(moved.to(float64), "int8", "float64");
  moved.to(default_device(), float32);
  expect_dtype(moved.state_dict()["head.weight_scales"], bfloat16);
  CHECK(logits_of(moved).equal(expected));
}

}  // namespace
}  // namespace kiln::test
