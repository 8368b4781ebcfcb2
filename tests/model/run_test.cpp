// Exported models give PyTorch's answers.

#include <thread>

#include "model/files.h"

namespace kiln::test {
namespace {

TEST_CASE("a model gives PyTorch's outputs from either form and version, at sizes of 1 and 0 too") {
  const Tensor ids = answer("text.in.0");
  const Tensor mask = answer("text.in.1");
  std::vector<std::string> names = every_form("text");
  names.emplace_back("text-gpu");
  for (const std::string& name : names) {
    CAPTURE(name);
    const Model model = exported(name);
    const NoGradGuard no_grad;
    const Tensors outputs = model({ids, mask});
    REQUIRE(outputs.size() == 2);
    expect_close(outputs[0], answer("text.out.0"), like_pytorch);
    expect_close(outputs[1], answer("text.out.1"), like_pytorch);
    const auto corner = [](const Tensor& t) { return t.narrow(0, 0, 1).narrow(1, 0, 1); };
    expect_close(model({{"mask", corner(mask)}, {"ids", corner(ids)}})[0], answer("text.one.0"),
                 like_pytorch);
    expect_shape(model({ids.narrow(0, 0, 0), mask.narrow(0, 0, 0)})[0], {0, 5, 11});
  }
}

TEST_CASE("a model describes its inputs and outputs, without constants and None") {
  const Model model = exported("text");
  const std::vector<TensorSpec> inputs = model.inputs();
  REQUIRE(inputs.size() == 2);
  CHECK(inputs[1].name == "mask");
  CHECK(inputs[1].dtype == int64);
  CHECK(inputs[1].sizes == Dims{-1, -1});
  CHECK(inputs[0].size_names[1] == inputs[1].size_names[1]);
  const std::vector<TensorSpec> outputs = model.outputs();
  REQUIRE(outputs.size() == 2);
  CHECK(outputs[0].name == "logits");
  CHECK(outputs[0].sizes == Dims{-1, -1, 11});
  CHECK(outputs[1].name == "extra.1");
}

TEST_CASE("a model branches and loops on its data, and keeps its no_grad and autocast regions") {
  const Tensor x = answer("flow.in.0");
  for (const std::string& name : every_form("flow")) {
    CAPTURE(name);
    const Model model = exported(name);
    for (const std::string prefix : {"flow.out.", "flow.negated."}) {
      const Tensors outputs = model(prefix == "flow.out." ? x : -x.narrow(0, 0, 5));
      REQUIRE(outputs.size() == 4);
      for (int i = 0; i < 4; ++i)
        expect_close(outputs[i], answer(prefix + std::to_string(i)),
                     i == 2 ? Tolerance{1e-2, 1e-2} : like_pytorch);
      CHECK(outputs[0].requires_grad());
      if (name.find("decomposed") == std::string::npos) CHECK(!outputs[1].requires_grad());
    }
  }
  expect_values(exported("loop")(tensor({1.0, 2.0}))[0], {64, 128});
}

TEST_CASE("a model keeps what it writes through views, and never overwrites what it returned") {
  for (const std::string& name : every_form("cache")) {
    CAPTURE(name);
    const Model model = exported(name);
    CHECK(model.changes_buffers());
    const Tensor x = tensor({{1.0, 2.0}, {3.0, 4.0}});
    const Tensor first = model({x, tensor({2, 0})})[0];
    const Tensor second = model({full({1, 2}, 7.0), tensor({0})})[0];
    expect_values(first, {{3, 4}, {0, 0}, {1, 2}});
    expect_values(second, {{7, 7}, {0, 0}, {1, 2}});
    expect_values(x, {{10, 20}, {30, 40}});
    expect_values(model.state_dict()["calls"], 2);
    CHECK(!model.state_dict().contains("rows"));
  }
  CHECK(!exported("text").changes_buffers());
}

TEST_CASE("literal strides and views mean what they did at export, whatever the inputs' layout") {
  const Model model = exported("strides");
  const Tensor plain = arange(12.0).view({1, 2, 2, 3});
  for (const Tensor& image : {plain, plain.contiguous(channels_last), cat({plain, plain}).narrow(0, 1, 1)}) {
    const Tensor written = zeros({3, 2}).t();
    const Tensors outputs = model({image, written});
    expect_values(outputs[0], {{1, 7}, {2, 8}});
    expect_equal(outputs[1], arange(12.0));
    expect_values(written, {{0, -1, 0}, {0, 0, 0}});
  }
}

TEST_CASE("a wrong input is named, with what was expected") {
  const Model text = exported("text");
  const Tensor ids = answer("text.in.0");
  CHECK_ERROR(text(ids), "takes 2 inputs", "ids: int64", "got 1");
  CHECK_ERROR((text({ids, ids.to(int32)})), "'mask'", "int64", "int32");
  CHECK_ERROR((text({ids[0], ids})), "'ids'", "got [5]");
  CHECK_ERROR((text({ids, ids.narrow(1, 0, 4)})), "'mask'", "is 5 by the input 'ids'", "got [3, 4]");
  CHECK_ERROR((text({ids, Tensor()})), "'mask'", "undefined");
  CHECK_ERROR((text({{"ids", ids}})), "'mask' is missing");
  CHECK_ERROR((text({{"ids", ids}, {"mask", ids}, {"types", ids}})), "'types' is unknown");
  CHECK_ERROR(exported("halves")(ones({5})), "'x'", "[4]", "got [5]", "dynamic_shapes");
  if (on_cuda()) CHECK_ERROR((text({ids, ids.cpu()})), "'mask' is on cpu", "cuda:0");
}

TEST_CASE("ranges, derived sizes and guards are checked at each call") {
  const Model model = exported("sizes");
  const auto call = [&](int n, int odd, int same, int even) {
    return model({ones({n}), ones({odd}), tensor(3), ones({same}), ones({even})})[0];
  };
  expect_values(call(3, 7, 3, 2), 3 + 7 + 3 + 2 * 3);
  expect_values(call(9, 19, 9, 0), 9 + 19 + 9);
  CHECK_ERROR(call(2, 5, 2, 2), "'pair_short'", "at least 3", "got [2]");
  CHECK_ERROR(call(10, 21, 10, 2), "'pair_short'", "at most 9");
  CHECK_ERROR(call(4, 8, 4, 2), "'pair_odd'", "2*", "got [8]");
  CHECK_ERROR(call(4, 9, 5, 2), "'same'", "got [5]");
  CHECK_ERROR(call(4, 9, 4, 3), "% 2", "'even_0' is [3]");
}

TEST_CASE("an error inside a model names the node and its module") {
  SKIP_UNLESS(!on_cuda(), "a GPU reports an error in the data only when it is waited for");
  CHECK_ERROR(exported("lookup")(tensor({0, 3})), "node 'embedding'", "module 'inner.0'", "out of range");
}

TEST_CASE("threads share a model that changes no buffer") {
  const Model model = exported("text");
  const Tensor ids = answer("text.in.0");
  const Tensor mask = answer("text.in.1");
  Tensors results(4);
  std::vector<std::thread> threads;
  for (Tensor& result : results) {
    threads.emplace_back([&] {
      const NoGradGuard no_grad;
      for (int i = 0; i < 3; ++i) result = model({ids, mask})[0].cpu();
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (const Tensor& result : results) expect_close(result, answer("text.out.0").cpu(), like_pytorch);
}

TEST_CASE("a model that is called inside a capture joins it") {
  const Model model = exported("halves");
  const NoGradGuard no_grad;
  const Tensor x = ones({4});
  Tensor y;
  Graph graph([&] { y = model(x)[0]; });
  x.fill_(2);
  graph.replay();
  expect_values(y, {4, 7, 10, 13});
}

}  // namespace
}  // namespace kiln::test
