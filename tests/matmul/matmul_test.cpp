#include <cmath>

#include "matmul/reference.h"

namespace kiln::test {
namespace {

void expect_product(const Tensor& a, const Tensor& b, Where where = Where()) {
  const Array expected = reference_product(read(a), read(b));
  expect_array(a.matmul(b), expected, exact, where);
  const GeneralKernelsGuard without_libraries;
  expect_array(a.matmul(b), expected, exact, where);
}

TEST_CASE("matmul agrees with plain loops for random batches and layouts") {
  Random random(1);
  for (int round = 0; round < 60; ++round) {
    const Dims batch = random.shape(3, 8);
    const auto size = [&] { return random.pick<std::int64_t>({0, 1, 1, 2, 3, 5, 7, 16, 33}); };
    const std::int64_t k = size();
    Dims first = random.broadcastable_to(batch);
    Dims second = random.broadcastable_to(batch);
    for (const std::int64_t each : {size(), k}) first.push_back(each);
    for (const std::int64_t each : {k, size()}) second.push_back(each);
    INFO(first, " by ", second);
    expect_product(random.place(whole_numbers(random, first)), random.place(whole_numbers(random, second)));
  }
}

TEST_CASE("matmul crosses the edges of tiles and blocks, transposed or not") {
  Random random(2);
  for (const Dims& size :
       {Dims{101, 197, 131}, Dims{3, 2100, 9}, Dims{13, 50, 2}, Dims{1, 37, 150}, Dims{150, 37, 1}}) {
    const Array a = whole_numbers(random, {size[0], size[1]});
    const Array b = whole_numbers(random, {size[1], size[2]});
    INFO(size);
    expect_product(make(a), make(b, column_major(b.shape)));
    expect_product(make(a, column_major(a.shape)), make(b));
  }
}

TEST_CASE("a few rows times a wide matrix, which is read in place") {
  Random random(8);
  expect_product(make(whole_numbers(random, {3, 37})), make(whole_numbers(random, {37, 515})));
}

TEST_CASE("matmul serves every dtype but bool, and integers wrap") {
  Random random(3);
  for (const DType dtype : {uint8, int8, int16, int32, int64, float16, bfloat16, float64}) {
    INFO(dtype);
    const Array b = whole_numbers(random, {70, 35}, dtype);
    expect_product(make(whole_numbers(random, {2, 7, 70}, dtype)), make(b, column_major(b.shape)));
  }
  const Tensor large = tensor({{(std::int64_t{1} << 40) + 1}, {std::int64_t{-3}}});
  CHECK(large.mm(large.t()).to_vector<std::int64_t>()[0] == (std::int64_t{1} << 41) + 1);
}

TEST_CASE("matmul reads expanded operands, whose rows or matrices coincide") {
  Random random(4);
  const Tensor row = make(whole_numbers(random, {1, 6}));
  const Tensor matrix = make(whole_numbers(random, {6, 4}));
  expect_product(row.expand({5, 6}), matrix);
  expect_product(row.expand({3, 1, 6}), matrix);
  expect_product(row.expand({2, 3, 6}), matrix.expand({2, 6, 4}));
  expect_product(matrix.t(), row.t().expand({6, 3}));
}

TEST_CASE("a vector is a row on the left of matmul and a column on the right") {
  const Tensor v = tensor({1.0, 2.0});
  const Tensor m = tensor({{1.0, 2.0}, {3.0, 4.0}});
  expect_values(matmul(v, m), {7, 10});
  expect_values(matmul(m, v), {5, 11});
  expect_values(matmul(v, v), 5);
  expect_values(dot(v, v), 5);
  expect_values(matmul(stack({m, m.t()}), v), {{5, 11}, {7, 10}});
  expect_values(matmul(v, stack({m, m.t()})), {{7, 10}, {5, 11}});
  expect_values(outer(v, tensor({1, 2, 3})), {{1, 2, 3}, {2, 4, 6}});
  expect_values(dot(empty({0}), empty({0})), 0);
}

TEST_CASE("half products are summed in float32") {
  const Tensor halves = ones({2, 3000}, {.dtype = float16});
  expect_values(halves.mm(halves.t()), {{3000, 3000}, {3000, 3000}}, exact);
}

TEST_CASE("addmm scales both parts and broadcasts what it adds") {
  Random random(5);
  for (const Dims& size : {Dims{5, 40, 6}, Dims{5, 3, 1}, Dims{1, 3, 6}, Dims{5, 0, 6}, Dims{1, 3, 1}}) {
    const Array a = whole_numbers(random, {size[0], size[1]});
    const Array b = whole_numbers(random, {size[1], size[2]});
    for (const Dims& shape : {Dims{}, Dims{size[2]}, Dims{size[0], 1}, Dims{size[0], size[2]}}) {
      for (const int beta : {1, -3}) {
        const Array added = whole_numbers(random, shape);
        Array expected = reference_product(a, b);
        Dims position{0, 0};
        for (Number& value : expected.values) {
          value = 2 * value + beta * added.at(position);
          advance(position, expected.shape);
        }
        INFO(size, " plus ", shape);
        expect_array(addmm(make(added), make(a), make(b), {.beta = beta, .alpha = 2}), expected, exact);
      }
    }
  }
}

TEST_CASE("addmm with beta 0 does not read what it would add") {
  expect_values(addmm(full({2}, not_a_number), ones({1, 3}), ones({3, 2}), {.beta = 0}), {{3, 3}});
}

TEST_CASE("addmm_ writes to a view, which may be an operand") {
  const Tensor m = tensor({{1.0, 2.0}, {3.0, 4.0}});
  m.t().addmm_(m, m);
  expect_values(m, {{8, 17}, {13, 26}});
  CHECK_ERROR(ones({2}).addmm_(m, m), "addmm_", "[2, 2]", "[2]");
}

TEST_CASE("linear multiplies by the transposed weight and adds the bias") {
  const Tensor weight = tensor({{1.0, 0.0}, {1.0, 1.0}, {0.0, 2.0}});
  const Tensor bias = tensor({10.0, 20.0, 30.0});
  const Tensor x = tensor({{{1.0, 2.0}}, {{3.0, 4.0}}});
  expect_values(linear(x, weight, bias), {{{11, 23, 34}}, {{13, 27, 38}}});
  expect_values(linear(x[0][0], weight, bias), {11, 23, 34});
  expect_values(linear(x[0][0], weight, bias.unsqueeze(0)), {11, 23, 34});
  expect_values(linear(x, weight[1], bias[0]), {{13}, {17}});
  expect_values(linear(x, weight, bias.view({1, 1, 3})), {{{11, 23, 34}}, {{13, 27, 38}}});
  expect_shape(linear(empty({0, 2}), weight, bias), {0, 3});
}

TEST_CASE("linear takes float32 input with a half-precision weight, and gives each its gradient") {
  Random random(9);
  for (const std::int64_t rows : {1, 3, 20}) {
    const Array x = whole_numbers(random, {rows, 70});
    const Array w = whole_numbers(random, {70, 19}, bfloat16);
    const Tensor input = make(x).requires_grad_(true);
    const Tensor weight = make(w).t().contiguous().requires_grad_(true);
    const Tensor bias = ones({19}, {.dtype = bfloat16, .requires_grad = true});
    const Tensor y = linear(input, weight, bias);
    expect_array(y - 1, reference_product(x, w), exact);

    const Array grad = whole_numbers(random, {rows, 19});
    y.backward(make(grad));
    expect_array(input.grad(), reference_product(grad, read(weight)), exact);
    Array transposed = read(make(grad).t());
    transposed.dtype = bfloat16;
    expect_array(weight.grad(), reference_product(transposed, x), exact);
    CHECK(bias.grad().dtype() == bfloat16);
  }
  expect_values(linear(full({3}, 257.0), ones({3}, {.dtype = bfloat16})), 771, exact);
  CHECK_ERROR(linear(ones({2}, {.dtype = float16}), ones({2, 2})), "linear", "float16", "float32");
  CHECK_ERROR(linear(ones({2}), ones({2, 2}), ones({2}, {.dtype = float16})), "linear", "float16", "float32");
}

TEST_CASE("products refuse operands that do not fit, and say why") {
  CHECK_ERROR(matmul(ones({2, 3}), ones({4, 5})), "matmul", "[2, 3]", "[4, 5]");
  CHECK_ERROR(matmul(ones({}), ones({1})), "matmul", "dimension");
  CHECK_ERROR(matmul(ones({2, 1, 1}), ones({3, 1, 1})), "matmul", "broadcast");
  CHECK_ERROR(mm(ones({0, 3}), ones({3, 1}, {.dtype = float64})), "mm", "float32", "float64");
  CHECK_ERROR(mm(ones({1, 1}, {.dtype = bool_}), ones({1, 1}, {.dtype = bool_})), "mm", "bool");
  CHECK_ERROR(mm(ones({3}), ones({3, 1})), "mm", "[3]");
  CHECK_ERROR(bmm(ones({1, 2, 2}), ones({3, 2, 2})), "bmm", "batch");
  CHECK_ERROR(dot(ones({2}), ones({3})), "dot", "[2]", "[3]");
  CHECK_ERROR(outer(ones({2, 2}), ones({3})), "outer", "[2, 2]");
  CHECK_ERROR(addmm(ones({3}), ones({2, 2}), ones({2, 2})), "addmm", "[3]", "[2, 2]");
  CHECK_ERROR(addmm(ones({1, 2, 2}), ones({2, 2}), ones({2, 2})), "addmm", "[1, 2, 2]");
  CHECK_ERROR(linear(ones({2}), ones({1, 2, 2})), "linear", "[1, 2, 2]");
  CHECK_ERROR(linear(ones({2}), ones({3, 2}), ones({2})), "linear", "[2]", "[3]");
  CHECK_ERROR(matmul(ones({2}), Tensor()), "matmul", "undefined");
}

TEST_CASE("the derivatives of products agree with finite differences") {
  Random random(6);
  const auto operand = [&](const Dims& shape) { return random.dense(shape, float64); };
  const std::pair<Dims, Dims> shapes[] = {{{3}, {3}},          {{2, 3}, {3}},       {{3}, {3, 2}},
                                          {{2, 3}, {3, 2}},    {{2, 2, 3}, {3}},    {{3}, {2, 3, 2}},
                                          {{2, 2, 3}, {3, 2}}, {{2, 3}, {2, 3, 1}}, {{2, 1, 1, 3}, {2, 3, 2}},
                                          {{0, 2, 3}, {3, 2}}, {{2, 0}, {0, 2}}};
  for (const auto& pair : shapes) {
    INFO(pair.first, " by ", pair.second);
    expect_gradient([](const Tensors& x) { return matmul(x[0], x[1]); },
                    {operand(pair.first), operand(pair.second)});
  }
  expect_gradient([](const Tensors& x) { return mm(x[0], x[1]); },
                  {operand({3, 2}).t(), operand({4, 3}).t()});
  expect_gradient([](const Tensors& x) { return outer(x[0], x[1]); }, {operand({2}), operand({3})});
  for (const Dims& input : {Dims{3}, Dims{2, 3}, Dims{2, 2, 3}}) {
    const auto layer = [](const Tensors& x) { return linear(x[0], x[1], x[2]); };
    expect_gradient(layer, {operand(input), operand({4, 3}), operand({4})});
    expect_gradient(layer, {operand(input), operand({3}), operand({})});
  }
  const AddmmOptions scales{.beta = 0.5, .alpha = -2};
  expect_gradient([&](const Tensors& x) { return addmm(x[0], x[1], x[2], scales); },
                  {operand({2, 1}), operand({2, 3}), operand({3, 2})});
  expect_gradient([&](const Tensors& x) { return x[0].clone().t().addmm_(x[1], x[2], scales); },
                  {operand({2, 2}), operand({2, 3}), operand({3, 2})});
}

TEST_CASE("a product saves only the operand that the other's gradient needs") {
  const Tensor weight = ones({2, 2}, {.requires_grad = true});
  const Tensor scaled = weight * 2;
  const Tensor x = ones({2, 2});
  const Tensor y = x.mm(scaled);
  scaled.zero_();
  y.sum().backward({}, true);
  expect_values(weight.grad(), {{4, 4}, {4, 4}});
  x.zero_();
  CHECK_ERROR(y.sum().backward(), "mm", "modified in place");
}

TEST_CASE("a product large enough for threads is right in each layout") {
  // Each row of `a` picks two rows of `b`, so that the answer needs no loop over the sum.
  constexpr std::int64_t side = 650;
  SKIP_UNLESS(!on_cuda(), "runs on the CPU only");
  Random random(7);
  const Array b = whole_numbers(random, {side, side + 1});
  const Array bias = whole_numbers(random, {side + 1});
  Array a{{2, side, side}, float32, std::vector<Number>(2 * side * side)};
  Array expected{{2, side, side + 1}, float32, {}};
  for (std::int64_t row = 0; row < 2 * side; ++row) {
    const std::int64_t first = random.integer(0, side - 1);
    const std::int64_t second = random.integer(0, side - 1);
    a.values[row * side + first] += 2;
    a.values[row * side + second] -= 3;
    for (std::int64_t j = 0; j <= side; ++j)
      expected.values.push_back(2 * b.values[first * (side + 1) + j] - 3 * b.values[second * (side + 1) + j] +
                                bias.values[j]);
  }
  const Layout stepped{{2 * (side + 1), 2}};
  expect_array(linear(make(a), make(b).t(), make(bias)), expected, exact);
  expect_array(linear(make(a, column_major(a.shape)), make(b, column_major(b.shape)).t(), make(bias)),
               expected, exact);
  expect_array(linear(make(a), make(b, stepped).t(), make(bias)), expected, exact);
}

}  // namespace
}  // namespace kiln::test
