// The CPU's product below the public operations: each method, packed weights and epilogues.

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <vector>

#include "kiln/kiln.h"
#include "launch/product.h"
#include "ops/matmul/product.h"

namespace kiln::launch {
namespace {

struct ProductSize {
  std::int64_t m;
  std::int64_t k;
  std::int64_t n;
};

/// Every strip height and method, and sizes beside the edges of vectors, panels, groups and blocks.
constexpr ProductSize product_sizes[] = {{1, 1, 16},     {1, 385, 97},   {2, 37, 131}, {3, 1601, 19},
                                         {4, 64, 64},    {5, 130, 1090}, {7, 800, 33}, {8, 15, 530},
                                         {12, 20, 1400}, {16, 200, 70},  {17, 3, 17},  {29, 391, 81},
                                         {53, 66, 150},  {200, 402, 21}, {40, 100, 3}};

/// Whole numbers from -4 to 4 times `scale`, stored by rows or by columns.
Tensor product_operand(std::mt19937& random, std::int64_t rows, std::int64_t columns, DType dtype,
                       bool by_columns, float scale = 1) {
  std::vector<float> values(rows * columns);
  for (float& value : values) value = (static_cast<float>(random() % 9) - 4) * scale;
  const Tensor flat = tensor(values).to(dtype);
  return by_columns ? flat.view({columns, rows}).t() : flat.view({rows, columns});
}

Matrices matrix_of(const Tensor& matrix) {
  return {&matrix, 0, matrix.size(0), matrix.size(1), matrix.stride(0), matrix.stride(1)};
}

std::vector<double> values_of(const Tensor& matrix) { return matrix.to_vector<double>(); }

Tensor run_product(const Tensor& a, const Tensor& b, const Tensor* packed = nullptr) {
  Tensor out = empty({a.size(0), b.size(1)}, {.dtype = a.dtype()});
  multiply(ops::product_kernels(), {.a = matrix_of(a), .b = matrix_of(b), .packed_b = packed}, out, 0);
  return out;
}

std::vector<double> looped_product(const Tensor& a, const Tensor& b) {
  const std::vector<double> x = values_of(a);
  const std::vector<double> y = values_of(b);
  const std::int64_t k = a.size(1);
  const std::int64_t n = b.size(1);
  std::vector<float> sums(a.size(0) * n);
  for (std::int64_t i = 0; i < std::ssize(x); ++i) {
    const double* row = y.data() + i % k * n;
    float* sum = sums.data() + i / k * n;
    const double factor = x[i];
    for (std::int64_t j = 0; j < n; ++j) sum[j] += static_cast<float>(factor * row[j]);
  }
  return values_of(tensor(sums).to(a.dtype()));
}

void check_every_method(DType input, DType weight) {
  std::mt19937 random(1);
  for (const ProductSize& size : product_sizes) {
    for (const bool by_columns : {false, true}) {
      INFO(size.m, " x ", size.k, " x ", size.n, ", b by columns: ", by_columns);
      const Tensor a = product_operand(random, size.m, size.k, input, size.m % 2 != (by_columns ? 0 : 1));
      const Tensor b = product_operand(random, size.k, size.n, weight, by_columns);
      const std::vector<double> expected = looped_product(a, b);
      CHECK((values_of(run_product(a, b)) == expected));
      const Tensor packed = pack_weight(ops::product_kernels(), matrix_of(b));
      CHECK(packed.defined() == (size.n > 8));
      if (!packed.defined()) continue;
      b.fill_(std::numeric_limits<double>::quiet_NaN());
      CHECK((values_of(run_product(a, b, &packed)) == expected));
    }
  }
}

TEST_CASE("every level: float32 products agree with a loop, and a packed weight replaces the original") {
  check_every_method(float32, float32);
}

TEST_CASE("every level: bfloat16 products agree with a loop, packed or not") {
  check_every_method(bfloat16, bfloat16);
}

TEST_CASE("float64, float16 and mixed products agree with a loop, packed or not") {
  check_every_method(float64, float64);
  check_every_method(float16, float16);
  check_every_method(float32, bfloat16);
}

/// Zeros of either sign in runs of lines along `dim`, and one number in a line that is otherwise zero.
void clear_lines(std::mt19937& random, const Tensor& matrix, int dim, unsigned longest) {
  const auto below = [&](std::int64_t end) { return static_cast<std::int64_t>(random() % end); };
  for (std::int64_t line = below(3); line < matrix.size(dim); line += 1 + below(30)) {
    const std::int64_t length = std::min(1 + below(longest), matrix.size(dim) - line);
    matrix.narrow(dim, line, length).mul_(0);
    if (below(2) == 0) matrix.select(dim, line + below(length))[-1 - below(9)].fill_(3);
    line += length;
  }
}

TEST_CASE("every level: rows of zeros change no product, and still give NaN beside an infinity") {
  std::mt19937 random(4);
  const auto with_nan_as_number = [](std::vector<double> values) {
    for (double& value : values) value = std::isnan(value) ? 0.5 : value;
    return values;
  };
  for (const DType dtype : {float32, bfloat16}) {
    for (int trial = 0; trial < 16; ++trial) {
      const bool is_by_steps = trial % 2 != 0;
      const ProductSize size = is_by_steps ? ProductSize{21, 401 + trial / 2, 70} : ProductSize{90, 395, 67};
      INFO("trial ", trial);
      const Tensor a = product_operand(random, size.m, size.k, dtype, is_by_steps);
      const Tensor b = product_operand(random, size.k, size.n, dtype, trial % 4 == 2);
      clear_lines(random, a, is_by_steps ? 1 : 0, trial % 8 < 4 ? 40 : 900);
      for (std::int64_t i = 0; trial >= 8 && i < 5; ++i)
        b[static_cast<std::int64_t>(random() % size.k)][15 * i + 3].fill_(
            std::numeric_limits<double>::infinity());
      CHECK((with_nan_as_number(values_of(run_product(a, b))) == with_nan_as_number(looped_product(a, b))));
    }
  }
}

TEST_CASE("a product's bits depend neither on packing nor on the threads") {
  std::mt19937 random(2);
  const int threads = get_num_threads();
  for (const ProductSize& size : product_sizes) {
    for (const bool by_columns : {false, true}) {
      INFO(size.m, " x ", size.k, " x ", size.n, ", b by columns: ", by_columns);
      const Tensor a = product_operand(random, size.m, size.k, float32, false, 0.377F);
      const Tensor b = product_operand(random, size.k, size.n, float32, by_columns, 0.913F);
      set_num_threads(1);
      const std::vector<double> expected = values_of(run_product(a, b));
      set_num_threads(3);
      CHECK((values_of(run_product(a, b)) == expected));
      const Tensor packed = pack_weight(ops::product_kernels(), matrix_of(b));
      if (packed.defined() && (!by_columns || size.m > 16))
        CHECK((values_of(run_product(a, b, &packed)) == expected));
    }
  }
  set_num_threads(threads);
}

TEST_CASE("an epilogue sees each final element once") {
  struct Work {
    float* out;
    std::int64_t n;
  };
  const auto apply = [](const void* work, std::int64_t row, std::int64_t rows, std::int64_t column,
                        std::int64_t columns) {
    const Work& own = *static_cast<const Work*>(work);
    for (std::int64_t i = 0; i < rows * columns; ++i) {
      float& element = own.out[(row + i / columns) * own.n + column + i % columns];
      element = 2 * element + 1;
    }
  };
  std::mt19937 random(3);
  for (const ProductSize& size : product_sizes) {
    for (const bool by_columns : {false, true}) {
      INFO(size.m, " x ", size.k, " x ", size.n, ", b by columns: ", by_columns);
      const Tensor a = product_operand(random, size.m, size.k, float32, false);
      const Tensor b =
          product_operand(random, 2 * size.k, size.n, float32, by_columns).view({2, size.k, size.n});
      const Tensor out = empty({2, size.m, size.n});
      const Work work{out.data_ptr<float>(), size.n};
      const Product product{.a = matrix_of(a),
                            .b = {&b, 1, size.k, size.n, b.stride(1), b.stride(2)},
                            .epilogue = {apply, &work}};
      CHECK(multiply(ops::product_kernels(), product, out, 1));
      std::vector<double> expected = values_of(a.matmul(b));
      for (double& value : expected) value = 2 * value + 1;
      CHECK((values_of(out) == expected));
      CHECK(!pack_weight(ops::product_kernels(), product.b).defined());
    }
  }
  const Tensor tall = ones({5, 3});
  const Tensor column = ones({3, 1});
  const Tensor out = empty({5, 1});
  CHECK(!multiply(ops::product_kernels(),
                  {.a = matrix_of(tall), .b = matrix_of(column), .epilogue = {apply, nullptr}}, out, 0));
  CHECK(values_of(out) == std::vector<double>(5, 3));
}

}  // namespace
}  // namespace kiln::launch
