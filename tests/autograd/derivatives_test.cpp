// Every derivative against finite differences in float64.

#include "support/testing.h"

namespace kiln::test {
namespace {

Tensor input(const Dims& shape, Range range = {}, std::uint64_t seed = 1) {
  return Random(seed).dense(shape, float64, range);
}

/// Checks a function of one tensor.
void check(const Tensor& x, const std::function<Tensor(const Tensor&)>& function, Where where = Where()) {
  expect_gradient([&](const Tensors& in) { return function(in[0]); }, {x}, {1e-5, 1e-6}, where);
}

void check_by_name(const std::string& name, const Tensors& inputs) {
  CAPTURE(name);
  const auto run = [](const std::string& operation, const Tensors& in) {
    return call(operation, std::vector<Operand>(in.begin(), in.end()));
  };
  expect_gradient([&](const Tensors& in) { return run(name, in); }, inputs);
  for (const OperationInfo& info : elementwise_operations()) {
    if (info.name != name || !info.has_in_place) continue;
    INFO("in place");
    expect_gradient(
        [&](Tensors in) {
          in[0] = in[0].clone();
          return run(name + "_", in);
        },
        inputs);
  }
}

TEST_CASE("derivatives of the unary operations, also in place") {
  for (const char* name :
       {"abs", "neg", "sign", "ceil", "floor", "trunc", "reciprocal", "square", "exp",     "exp2", "expm1",
        "sin", "cos", "tan",  "atan", "sinh",  "cosh",  "tanh",       "erf",    "sigmoid", "relu"}) {
    check_by_name(name, {input({6})});
  }
  for (const char* name : {"sqrt", "rsqrt", "log", "log2", "log10", "log1p", "asin", "acos"}) {
    check_by_name(name, {input({6}, {0.1, 0.9})});
  }
  check(input({6}), [](const Tensor& x) { return x.round(); });
  check(input({6}), [](const Tensor& x) { return x.nan_to_num(); });
}

TEST_CASE("derivatives of the binary operations, also in place") {
  const Tensor b = input({6}, {}, 2);
  for (const char* name : {"add", "sub", "mul", "div", "remainder", "fmod", "atan2", "maximum", "minimum"}) {
    check_by_name(name, {input({6}), b});
  }
  check_by_name("pow", {input({6}, {0.5, 2}), b});
  expect_gradient([](const Tensors& in) { return sub(in[0], in[1], {.alpha = 3}); }, {input({6}), b});
  expect_gradient([](const Tensors& in) { return div(in[0], in[1], {.rounding_mode = "floor"}); },
                  {input({6}), b});
  check(b, [](const Tensor& x) { return x.pow(3); });
  check(b, [](const Tensor& x) { return pow(1.5, x); });
  check(b, [](const Tensor& x) { return 2 / x; });
  check(b, [](const Tensor& x) { return x * x; });
}

TEST_CASE("derivatives of the ternary operations") {
  const Tensors three{input({6}), input({6}, {}, 2), input({6}, {}, 3)};
  const Tensor mask = tensor({true, false, false, true, true, false});
  expect_gradient([&](const Tensors& in) { return where(mask, in[0], in[1]); }, {three[0], three[1]});
  expect_gradient([](const Tensors& in) { return clamp(in[0], in[1], in[2]); }, three);
  expect_gradient([](const Tensors& in) { return lerp(in[0], in[1], in[2]); }, three);
  expect_gradient([](const Tensors& in) { return addcmul(in[0], in[1], in[2], {.value = 2}); }, three);
  expect_gradient([](const Tensors& in) { return addcdiv(in[0], in[1], in[2], {.value = 2}); }, three);
  expect_gradient([&](const Tensors& in) { return in[0].masked_fill(mask, in[1]); }, {three[0], input({})});
  check(three[0], [](const Tensor& x) { return x.clamp(-1, 2); });
}

TEST_CASE("a broadcast operand's gradient is summed to its shape") {
  const GeneralKernelsGuard few_kernels;
  Random random(1);
  for (int round = 0; round < 20; ++round) {
    const Dims shape = random.shape(4, 24);
    const Tensor a = random.tensor(random.broadcastable_to(shape), float64);
    const Tensor b = random.tensor(random.broadcastable_to(shape), float64);
    INFO(a.shape(), b.shape());
    expect_gradient([](const Tensors& in) { return in[0] * in[1]; }, {a, b});
  }
}

TEST_CASE("derivatives of the reductions") {
  const GeneralKernelsGuard few_kernels;
  const Tensor cube = input({2, 3, 2});
  for (const Dims& dims : {Dims{}, Dims{1}, Dims{0, -1}}) {
    for (const bool keep : {false, true}) {
      INFO(dims, keep);
      check(cube, [&](const Tensor& x) { return x.sum(dims, keep); });
      check(cube, [&](const Tensor& x) { return x.mean(dims, keep); });
      check(cube, [&](const Tensor& x) { return x.prod(dims, keep); });
      check(cube, [&](const Tensor& x) { return x.amax(dims, keep); });
      check(cube, [&](const Tensor& x) { return x.amin(dims, keep); });
      check(cube, [&](const Tensor& x) { return x.var(dims, true, keep); });
      check(cube, [&](const Tensor& x) { return x.std(dims, false, keep); });
      check(cube, [&](const Tensor& x) { return x.logsumexp(dims, keep); });
      check(cube, [&](const Tensor& x) { return x.norm(2, dims, keep); });
    }
  }
  for (const double p : {1.0, 3.0, 0.5, inf, -inf})
    check(cube, [&](const Tensor& x) { return x.norm(p, 1); });
  check(cube, [](const Tensor& x) { return x.max(); });
  check(cube, [](const Tensor& x) { return x.min(); });
  check(cube, [](const Tensor& x) { return x.max(1).values; });
  check(cube, [](const Tensor& x) { return x.min(-1, true).values; });
  check(cube, [](const Tensor& x) { return x.sum_to_size({3, 1}); });
  check(input({}), [](const Tensor& x) { return x.max(0).values.sum(0); });
}

TEST_CASE("derivatives of the views and the copies, from a dense and from a strided input") {
  const GeneralKernelsGuard few_kernels;
  const Array array = Random(1).array({2, 3, 4}, float64);
  for (const Tensor& cube : {make(array), make(array, {{1, 9, 2}})}) {
    CAPTURE(cube.stride());
    check(cube, [](const Tensor& x) { return x.reshape({4, 6}); });
    check(cube, [](const Tensor& x) { return x.unflatten(2, {2, 2}).flatten(0, 1); });
    check(cube, [](const Tensor& x) { return x.unsqueeze(1).squeeze(); });
    check(cube, [](const Tensor& x) { return x.permute({2, 0, 1}); });
    check(cube, [](const Tensor& x) { return x.movedim(0, 2).T()[1].t(); });
    check(cube, [](const Tensor& x) { return x.narrow(1, 1, 1).expand({2, 2, 3, 4}); });
    check(cube, [](const Tensor& x) { return x.index({Ellipsis, None, Slice(1, None, 2)}); });
    check(cube, [](const Tensor& x) { return x.slice(1, 2, 2); });
    check(cube, [](const Tensor& x) { return x.diagonal(1, 1, 2); });
    check(cube, [](const Tensor& x) { return x.clone().as_strided({3, 3}, {1, 2}, 2); });
    check(cube, [](const Tensor& x) { return x.split({1, 3}, 2)[1]; });
    check(cube, [](const Tensor& x) { return x.chunk(2, 2)[0] * x.chunk(2, 2)[1]; });
    check(cube, [](const Tensor& x) { return stack(x.unbind(1), 2); });
    check(cube, [](const Tensor& x) { return cat({x, x.narrow(1, 0, 2), x.narrow(1, 0, 0)}, 1); });
    check(cube, [](const Tensor& x) { return x.transpose(0, 2).contiguous(); });
    check(cube, [](const Tensor& x) { return x.repeat({2, 1, 2, 1}); });
    check(cube, [](const Tensor& x) { return x.tile({2}); });
    check(cube, [](const Tensor& x) { return x.flip({0, 2}); });
    check(cube, [](const Tensor& x) { return x.roll({1, -1}, {1, 2}).roll(5); });
    check(cube, [](const Tensor& x) { return x.cpu().to(x.device()); });
  }
}

TEST_CASE("gradients pass through in-place writes to views") {
  const GeneralKernelsGuard few_kernels;
  using Write = void (*)(const Tensor& base, const Tensor& row);
  const Write writes[] = {
      [](const Tensor& base, const Tensor& row) { base[1].mul_(row); },
      [](const Tensor& base, const Tensor& row) { base.t().slice(0, 0, 3, 2).copy_(row); },
      [](const Tensor& base, const Tensor& row) { base.diagonal().add_(row).mul_(row); },
      [](const Tensor& base, const Tensor& row) { base.select(1, 0).fill_(row[2]); },
      [](const Tensor& base, const Tensor& row) { base.mul_(row)[2].zero_(); },
      [](const Tensor& base, const Tensor& row) { base.index_put_({Slice(1, None)}, row); },
  };
  const Array array = Random(1).array({3, 3}, float64);
  for (std::size_t index = 0; index < std::size(writes); ++index) {
    CAPTURE(index);
    for (const Tensor& square : {make(array), make(array, {{1, 3}})}) {
      expect_gradient(
          [&](const Tensors& in) {
            const Tensor base = in[0].clone();
            // Made before the write, so its history must be brought up to date.
            const Tensor earlier_view = base.narrow(1, 0, 2);
            writes[index](base, in[1]);
            return cat({base, earlier_view}, 1);
          },
          {square, input({3}, {}, 2)});
    }
  }
}

TEST_CASE("a write to a view gives a history to a base that had none") {
  check(input({3}), [](const Tensor& x) {
    const Tensor base = ones({2, 3}, {.dtype = float64});
    Tensor flat = base.flatten();
    base[0].copy_(x);
    base[1].add_(base[0]);
    return flat;
  });
}

}  // namespace
}  // namespace kiln::test
