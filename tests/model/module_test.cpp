// An exported model is a module.

#include <kiln/schedule.h>

#include <algorithm>

#include "io/scratch.h"
#include "model/files.h"

namespace kiln::test {
namespace {

Tensors text_outputs(const Model& model) {
  return model({answer("text.in.0").to(model.device()), answer("text.in.1").to(model.device())});
}

TEST_CASE("a model has PyTorch's parameters, tied and frozen ones too, and PyTorch's gradients") {
  for (const std::string& name : every_form("text")) {
    CAPTURE(name);
    const Model model = exported(name);
    CHECK(model.parameters().size() == 5);
    CHECK(model.state_dict()["head.weight"].is_alias_of(parameter(model, "embedding.weight")));
    CHECK(!parameter(model, "block.norm.bias").requires_grad());
    CHECK(NamedTensors(model.named_buffers()).contains("frequencies"));
    text_outputs(model)[0].square().mean().backward();
    expect_close(parameter(model, "embedding.weight").grad(), answer("text.grad.0"), like_pytorch);
    expect_close(parameter(model, "block.qkv.weight").grad(), answer("text.grad.1"), like_pytorch);
  }
}

TEST_CASE("different views of one storage are different parameters") {
  const Model model = exported("halves");
  CHECK(model.parameters().size() == 3);
  expect_values(model(full({4}, 2.0))[0], {4, 7, 10, 13});
}

TEST_CASE_FIXTURE(ScratchFolder,
                  "training changes the weights and not the file, and a checkpoint resumes it") {
  std::filesystem::copy_file(model_file("halves.pt2"), path("halves.pt2"));
  const std::string before = contents("halves.pt2");
  Model model = load_model(path("halves.pt2"));
  optim::SGD optimizer(model.parameters(), {.lr = 0.5});
  model(ones({4}))[0].sum().backward();
  optimizer.step();
  expect_values(model(ones({4}))[0], {3, 5, 7, 9});
  CHECK(contents("halves.pt2") == before);
  nn::save_checkpoint(path("run.safetensors"), model, optimizer);

  Model again = load_model(std::as_bytes(std::span(before)));
  expect_values(again(ones({4}))[0], {4, 6, 8, 10});
  optim::SGD resumed(again.parameters(), {.lr = 0.5});
  nn::load_checkpoint(path("run.safetensors"), again, resumed);
  expect_values(again(ones({4}))[0], {3, 5, 7, 9});
}

TEST_CASE_FIXTURE(ScratchFolder, "weights on the CPU are mapped, and outlive the model and the file's name") {
  std::filesystem::copy_file(model_file("halves.pt2"), path("halves.pt2"));
  const auto is_mapped = [&] {
    std::ifstream maps("/proc/self/maps");
    return std::string(std::istreambuf_iterator<char>(maps), {}).find(path("halves.pt2")) !=
           std::string::npos;
  };
  Tensor weight = parameter(load_model(path("halves.pt2"), {.device = Device()}), "second");
  std::filesystem::remove(path("halves.pt2"));
  CHECK(is_mapped());
  expect_values(weight, {4, 5, 6, 7});
  weight = Tensor();
  CHECK(!is_mapped());
}

TEST_CASE("a model keeps the mode of its export, and two exports can share their weights") {
  const Tensor x = answer("flow.in.0");
  for (const std::string name : {"training", "training-decomposed"}) {
    CAPTURE(name);
    Model training = exported(name);
    Model validation = exported("eval");
    CHECK(training.is_training());
    CHECK(training.changes_buffers());
    CHECK(!validation.is_training());
    CHECK(!validation.changes_buffers());
    CHECK_ERROR(training.eval(), "exported in training mode", "batch_norm");
    CHECK_ERROR(validation.train(), "exported in eval mode");
    CHECK(training.is_training());

    validation.share_weights(training);
    CHECK(training(x)[0].eq(0).any().item<bool>());
    expect_close(training.state_dict()["1.running_var"], answer("norms.statistics.1"), like_pytorch);
    expect_close(validation(x)[0], answer("norms.eval.0"), like_pytorch);
    CHECK_ERROR(validation.share_weights(exported("text")), "missing", "'0.weight'");
  }
  CHECK(exported("halves").train().is_training());
}

TEST_CASE("a module that holds a model keeps to the model's rules") {
  nn::Module parent;
  const Model& frozen = parent.register_module("frozen", exported("eval"));
  const Model& text = parent.register_module("text", exported("text"));
  parent.eval();
  CHECK_ERROR(parent.train(), "exported in eval mode");
  CHECK(!parent.is_training());
  parent.to(bfloat16);
  expect_dtype(parameter(frozen, "0.weight"), bfloat16);
  expect_dtype(NamedTensors(text.named_buffers())["frequencies"], float32);
}

TEST_CASE("a narrower dtype goes to products and their weights, and spares rotary tables and masks") {
  for (const std::string name : {"text", "text-decomposed"}) {
    CAPTURE(name);
    const Model loaded = exported(name, {.dtype = bfloat16});
    Model converted = exported(name);
    converted.to(bfloat16);
    for (const Model* model : {&loaded, &std::as_const(converted)}) {
      expect_dtype(parameter(*model, "block.qkv.weight"), bfloat16);
      expect_dtype(parameter(*model, "embedding.weight"), bfloat16);
      expect_dtype(parameter(*model, "block.norm.weight"), float32);
      expect_close(text_outputs(*model)[0], answer("text.out.0"), Tolerance{0, 0.05});
    }
    text_outputs(loaded)[0].sum().backward();
    expect_dtype(parameter(loaded, "block.qkv.weight").grad(), bfloat16);
  }
}

TEST_CASE("a narrower dtype goes to a cache that only attention reads, even if it is a constant") {
  const Model model = exported("window", {.dtype = bfloat16});
  const NoGradGuard no_grad;
  const ScheduleTrace trace;
  // 257 is no bfloat16.
  const std::vector<Tensor> outputs = model({full({1, 4}, 257.0), tensor({1})});
  expect_values(outputs[0], {{256, 256, 256, 256}});
  expect_values(outputs[1], 4 * 257);
  const std::vector<std::string>& steps = trace.reports().at(0).steps;
  const auto converts_a_cache = [](const std::string& step) {
    return step.ends_with(" float32[3, 4] -> bfloat16[3, 4]");
  };
  CHECK(std::count_if(steps.begin(), steps.end(), converts_a_cache) == 1);
}

TEST_CASE("a half-precision model runs as exported, and a wider dtype goes to all of it") {
  expect_close(text_outputs(exported("text-bfloat16"))[0], answer("text.half.0"), Tolerance{0, 0.08});
  const Model widened = exported("text-bfloat16", {.dtype = float32});
  expect_dtype(parameter(widened, "block.norm.weight"), float32);
  CHECK(widened.outputs()[0].dtype == float32);
  expect_close(text_outputs(widened)[0], answer("text.out.0"), Tolerance{0, 0.05});
  CHECK_ERROR((exported("text", {.dtype = int8})), "floating-point", "int8");
}

TEST_CASE("a model moves to another device with its constants") {
  SKIP_UNLESS(on_cuda(), "needs a GPU");
  Model model = exported("text", {.device = Device()});
  model.to(default_device());
  expect_close(text_outputs(model)[0], answer("text.out.0"), like_pytorch);
  model.to(Device());
  expect_close(text_outputs(model)[0], answer("text.out.0").cpu(), like_pytorch);
}

TEST_CASE("a model that kiln cannot run is refused with all that it lacks") {
  CHECK_ERROR(exported("lacking"), "aten.linalg_inv.default", "aten.fft_fft.default", "complex64");
  const ModelInfo info = inspect_model(model_file("lacking.pt2"));
  CHECK(info.missing.size() >= 3);
  CHECK(info.inputs.size() == 1);
}

}  // namespace
}  // namespace kiln::test
