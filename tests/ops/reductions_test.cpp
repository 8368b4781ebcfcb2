#include <cmath>

#include "support/testing.h"

namespace kiln::test {
namespace {

TEST_CASE("each reduction gives the textbook answer") {
  const Tensor x = tensor({{1.0, -5.0, 4.0}, {2.0, 2.0, 8.0}});
  expect_values(sum(x, 1), {0, 12});
  expect_values(mean(x, -1, true), {{0}, {4}});
  expect_values(prod(x, 1), {-20, 32});
  expect_values(amax(x, 1), {4, 8});
  expect_values(amin(x, 1), {-5, 2});
  expect_values(max(x), 8);
  expect_values(min(x), -5);
  expect_values(argmax(x), 5);
  expect_values(argmin(x, 1), {1, 0});
  expect_values(var(x, 1), {21, 12});
  expect_values(var(x, 1, false), {14, 8});
  expect_values(std(x, 1, {.correction = 2, .keepdim = true}), {{std::sqrt(42)}, {std::sqrt(24)}});
  expect_values(std(x, 1, true), {std::sqrt(21), std::sqrt(12)});
  expect_values(logsumexp(x[1], 0), std::log(2 * std::exp(2) + std::exp(8)));
  expect_values(x.sum_to_size({1, 3}), {{3, -3, 12}});

  const auto [values, indices] = max(x, 1);
  expect_values(values, {4, 8});
  expect_values(indices, {2, 2});
  expect_values(min(x, 1, true).values, {{-5}, {2}});
  expect_values(min(x, 1, true).indices, {{1}, {0}});
}

TEST_CASE("norm takes any order") {
  const Tensor x = tensor({3.0, 0.0, -4.0});
  expect_values(norm(x), 5);
  expect_values(norm(x, 1), 7);
  expect_values(norm(x, 0), 2);
  expect_values(norm(x, 3), std::cbrt(91));
  expect_values(norm(x, inf), 4);
  expect_values(norm(x, -inf), 0);
  expect_values(norm(tensor({2.0, -2.0}), -1), 1);
  CHECK_ERROR(norm(tensor({1, 2})), "norm", "int64");
}

TEST_CASE("matrix norms compare the sums of rows or of columns, and refuse singular values") {
  const Tensor x = tensor({{1.0, -5.0, 4.0}, {2.0, 2.0, 8.0}});
  expect_values(linalg::matrix_norm(x), std::sqrt(114));
  expect_values(linalg::norm(x), std::sqrt(114));
  expect_values(linalg::norm(x, 1), 12);
  expect_values(linalg::norm(x, -1), 3);
  expect_values(linalg::norm(x, -inf, {}, true), {{10}});
  expect_values(linalg::norm(x, 1, 1), {10, 12});
  expect_values(linalg::norm(empty({0, 3}), inf), 0);
  CHECK_ERROR(linalg::norm(x, 2), "matrix_norm", "2");
  CHECK_ERROR(linalg::matrix_norm(x, "nuc"), "matrix_norm", "nuc");
  CHECK_ERROR(linalg::matrix_norm(x[0]), "matrix_norm", "[3]");
  CHECK_ERROR(linalg::norm(x.unsqueeze(0), 1), "linalg.norm", "[1, 2, 3]");
  CHECK_ERROR(linalg::vector_norm(x, 2, {}, false, {.dtype = float16}), "vector_norm", "float16");
}

TEST_CASE("the reductions with two results give both") {
  const Tensor x = tensor({{1.0, -5.0, 4.0}, {2.0, 2.0, 8.0}});
  const auto [variance, mean] = var_mean(x, 1);
  expect_values(variance, {21, 12});
  expect_values(mean, {0, 4});
  expect_values(std_mean(x, 1, {.correction = 0}).first, {std::sqrt(14), std::sqrt(8)});
  expect_values(var_mean(empty({2, 0}), 1).second, {not_a_number, not_a_number});
  const auto [least, greatest] = aminmax(x, {.dim = 1});
  expect_values(least, {-5, 2});
  expect_values(greatest, {4, 8});
  CHECK_ERROR(aminmax(empty({0})), "aminmax", "[0]");
}

TEST_CASE("nansum and nanmean pass over NaN, which count_nonzero counts") {
  const Tensor x = tensor({{1.0, not_a_number, 4.0}, {0.0, not_a_number, not_a_number}}).requires_grad_();
  expect_values(nansum(x, 1), {5, 0});
  expect_values(count_nonzero(x, 1), {3, 2});
  const Tensor means = nanmean(x, 1);
  expect_values(means, {2.5, 0});
  means.backward(ones({2}));
  expect_values(x.grad(), {{0.5, 0, 0.5}, {1, 0, 0}});
  CHECK_ERROR(nanmean(tensor({1, 2})), "nanmean", "int64");
}

TEST_CASE("a median is the lower middle element, or the first NaN") {
  const Tensor x = tensor({{2.0, 1.0, 2.0, 2.0, 3.0, 2.0},
                           {6.0, 5.0, 4.0, 3.0, 2.0, 1.0},
                           {1.0, not_a_number, 3.0, not_a_number, 0.0, 0.0}});
  const auto [values, indices] = median(x, 1);
  expect_values(values, {2, 3, not_a_number});
  expect_values(indices, {2, 3, 1});
  const Tensor ties = x[0].clone().requires_grad_();
  median(ties).backward();
  expect_values(ties.grad(), {0.25, 0, 0.25, 0.25, 0, 0.25});
  expect_values(median(empty({0})), not_a_number);
  CHECK_ERROR(median(empty({0, 3}), 0), "median", "[0, 3]");
}

TEST_CASE("trace sums the diagonal of a matrix") {
  expect_values(trace(tensor({{1.0, -5.0, 4.0}, {2.0, 2.0, 8.0}})), 3);
  CHECK_ERROR(trace(empty({3})), "trace", "[3]");
}

TEST_CASE("all and any test for nonzero elements") {
  const Tensor x = tensor({{true, false}, {true, true}});
  expect_values(all(x), false);
  expect_values(any(x), true);
  expect_values(all(x, 1), {false, true});
  expect_values(any(~x, 1, true), {{true}, {false}});
  expect_equal(x.all({}), x);
  expect_values(tensor({0.5, not_a_number}).all(), true);
}

TEST_CASE("equal and allclose compare whole tensors") {
  const Tensor x = tensor({1.0, inf});
  const Tensor unknown = tensor({1.0, not_a_number});
  CHECK(equal(x, x.clone()));
  CHECK(!equal(x, x.view({1, 2})));
  CHECK(!equal(unknown, unknown));
  CHECK(equal(empty({0}), empty({0})));
  CHECK(allclose(x, tensor({1.000001, inf})));
  CHECK(!allclose(x, tensor({1.001, inf})));
  CHECK(allclose(x, tensor({1.001, inf}), 0, 0.01));
  CHECK(!allclose(tensor({1.0, 1.0}), x));
  CHECK(!allclose(unknown, unknown));
  CHECK(allclose(unknown, unknown, 1e-5, 1e-8, true));
}

TEST_CASE("a reduction over nothing gives its identity, or is refused if it has none") {
  const Tensor x = empty({2, 0});
  expect_values(x.sum(1), {0, 0});
  expect_values(x.prod(1), {1, 1});
  expect_values(x.mean(), not_a_number);
  expect_values(x.var(1), {not_a_number, not_a_number});
  expect_values(x.logsumexp(1), {-inf, -inf});
  expect_values(x.all(), true);
  expect_values(x.any(), false);
  expect_shape(x.amax(0), {0});
  CHECK_ERROR(x.amax(1), "amax");
  CHECK_ERROR(x.min(), "min");
  CHECK_ERROR(x.argmax(), "argmax");
}

TEST_CASE("a 0-dim tensor reduces over dimension 0 or -1") {
  const Tensor x = tensor(3.0);
  expect_values(x.sum(0), 3);
  expect_values(x.sum(-1, true), 3);
  expect_values(x.argmax(0), 0);
  expect_values(x.var(), not_a_number);
  CHECK_ERROR(x.sum(1), "sum", "1");
}

TEST_CASE("reductions refuse bad dimensions and dtypes") {
  const Tensor x = empty({2, 3});
  CHECK_ERROR(x.sum(2), "sum", "2");
  CHECK_ERROR(x.mean({1, -1}), "mean");
  CHECK_ERROR(x.max(-3), "max", "-3");
  CHECK_ERROR(x.sum_to_size({2}), "sum_to_size", "[2, 3]");
  CHECK_ERROR(tensor({1, 2}).mean(), "mean", "int64");
  CHECK_ERROR(tensor({1, 2}).var(), "var", "int64");
}

TEST_CASE("NaN wins every extreme wherever it stands, and the first of equals is taken") {
  for (const int place : {0, 1, 7, 8, 31, 32, 200, 298}) {
    CAPTURE(place);
    Array array{{300}, float32, std::vector<Number>(300, -inf)};
    expect_values(make(array).argmax(), 0);
    array.values[place] = array.values[299] = 1;
    expect_values(make(array).argmax(), place);
    array.values[place] = array.values[299] = not_a_number;
    const Tensor x = make(array);
    expect_values(x.max(), not_a_number);
    expect_values(x.min(), not_a_number);
    expect_values(x.argmax(), place);
    expect_values(x.argmin(), place);
  }
}

TEST_CASE("integers sum in int64, unless a dtype is given") {
  expect_values(full({1000}, 255, {.dtype = uint8}).sum(), 255000);
  expect_values(ones({1000}, {.dtype = bool_}).sum(), 1000);
  const std::int64_t big = std::int64_t{1} << 60;
  expect_values(tensor({big, 1, 2}).sum(), big + 3);
  expect_values(tensor({-big - 1, -big}).max(), -big);
  expect_values(tensor({1.75, 1.75}).sum({}, false, {.dtype = int32}), 2);
}

TEST_CASE("half-precision sums accumulate in float32") {
  expect_values(ones({5000}, {.dtype = bfloat16}).sum(), 5000, exact);
  expect_values(full({5000}, 60000, {.dtype = float16}).mean(), 60000, exact);
}

TEST_CASE("the float32 sum of 20 million ones is exact") {
  // A simulated GPU would take minutes over more than one of these.
  expect_values(ones({20'000'000}).sum(), 20'000'000, exact);
  if (on_cuda()) return;
  expect_values(ones({1}).expand({20'000'000}).sum(), 20'000'000, exact);
  expect_values(ones({20'000'000, 2}).sum(0), {20'000'000, 20'000'000}, exact);
  const GeneralKernelsGuard general;
  expect_values(ones({20'000'000}).sum(), 20'000'000, exact);
}

TEST_CASE("variance and logsumexp survive large values") {
  Array array{{4000}, float32, {}};
  for (int i = 0; i < 4000; ++i) array.values.push_back(1e5 + 2 * (i % 2));
  expect_values(make(array).var({}, false), 1, Tolerance{1e-7});
  expect_values(full({100}, 1e30).var(), 0);
  expect_values(tensor({1.0, inf}).var(), not_a_number);

  const Tensor rows =
      tensor({{1000.0, 1000.0}, {-1000.0, -inf}, {-inf, -inf}, {inf, inf}, {0.0, not_a_number}});
  expect_values(rows.logsumexp(1), {1000 + std::log(2), -1000, -inf, inf, not_a_number});
}

TEST_CASE("std, norm and their gradients keep their digits where the squares leave float32's range") {
  for (const double scale : {1e25, 1e-25}) {
    CAPTURE(scale);
    const Tensor x = make({{4}, float32, {scale, -scale, 7 * scale, -7 * scale}}).requires_grad_();
    const Tolerance relative{1e-6};
    expect_values(x.std({}, false), 5 * scale, relative);
    expect_values(x.norm(), 10 * scale, relative);
    expect_values(x.norm(3), std::cbrt(688) * scale, relative);
    expect_values(autograd::grad({x.std({}, false)}, {x})[0], {0.05, -0.05, 0.35, -0.35}, relative);
    expect_values(autograd::grad({x.norm()}, {x})[0], {0.1, -0.1, 0.7, -0.7}, relative);
  }
}

TEST_CASE("the gradient of var measures offset data from the unrounded mean") {
  const Tensor x = make({{3}, float32, {1e7, 1e7, 1e7 + 1}}).requires_grad_();
  x.var().backward();
  expect_values(x.grad(), {-1.0 / 3, -1.0 / 3, 2.0 / 3}, Tolerance{1e-6});
}

TEST_CASE("the float16 gradient of norm is right where the norm or its reciprocal is out of range") {
  for (const double scale : {0x1p-20, 16000.0}) {
    CAPTURE(scale);
    const Tensor x = make({{3}, float16, {3 * scale, -4 * scale, 0}}).requires_grad_();
    x.norm().backward(make({{}, float16, {1000}}));
    expect_values(x.grad(), {600, -800, 0}, exact);
  }
}

TEST_CASE("a product and its gradient survive parts that are out of range") {
  expect_values(make({{3}, float32, {0x1p100, 0x1p100, 0x1p-120}}).prod(), 0x1p80, exact);
  const Tensor x = make({{2}, float32, {0x1p-100, 0x1p-90}}).requires_grad_();
  x.prod().backward();
  expect_values(x.grad(), {0x1p-90, 0x1p-100}, exact);
}

}  // namespace
}  // namespace kiln::test
