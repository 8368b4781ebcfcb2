#include <cmath>

#include "indexing/loops.h"

namespace kiln::test {

TEST_CASE("cdist and pdist agree with a plain loop for each kind of p") {
  Random random(501);
  const Array a = random.array({2, 4, 5}, float64);
  const Array b = random.array({3, 5}, float64);
  for (const double p : {0.0, 1.0, 2.0, 1.5, inf}) {
    const Array expected = tabulate({2, 4, 3}, float64, [&](Dims at) {
      Number total = 0;
      for (std::int64_t m = 0; m < 5; ++m) {
        const Number gap = std::abs(a.at({at[0], at[1], m}) - b.at({at[2], m}));
        total = p == inf ? std::max(total, gap) : total + std::pow(gap, static_cast<Number>(p));
      }
      return p == 0 || p == inf ? total : std::pow(total, 1 / static_cast<Number>(p));
    });
    expect_array(cdist(make(a), make(b), p), expected, Tolerance{1e-13});
    if (p != 0) expect_gradient([&](const Tensors& x) { return cdist(x[0], x[1], p); }, {make(a), make(b)});
  }
  const Tensor points = tensor({0, 1, 3, 7}, {.dtype = float64}).view({4, 1});
  expect_values(pdist(points), {1, 3, 7, 2, 6, 4});
  expect_shape(pdist(points.narrow(0, 0, 1)), {0});
  CHECK_ERROR(cdist(make(a), points), "cdist", "[2, 4, 5]", "[4, 1]");
  CHECK_ERROR(cdist(points, points, -1), "cdist", "negative");
}

TEST_CASE("distances and cosines keep their digits on huge, tiny and offset data") {
  const Tolerance close{1e-5};
  for (const double scale : {1e30, 1e-30}) {
    const Tensor a = tensor({{3 * scale, 4 * scale}, {0.0, 0.0}}, {.requires_grad = true});
    const Tensor b = tensor({{0.0, 0.0}, {0.0, 2 * scale}});
    const Tensor distance = cdist(a, b)[0][0];
    expect_values(distance, 5 * scale, close);
    expect_values(autograd::grad({distance}, {a})[0], {{0.6, 0.8}, {0.0, 0.0}}, close);
    expect_values(cdist(a.detach(), b, 3)[0][0], std::cbrt(91.0) * scale, close);
    const Tensor cosine = cosine_similarity(a[0], b[1], 0, 0);
    expect_values(cosine, 0.8, close);
    expect_values(autograd::grad({cosine}, {a})[0][0], {-0.096 / scale, 0.072 / scale}, close);
  }
  const Tensor far = tensor({{1e7, 1e7}, {1e7 + 3, 1e7 + 4}});
  expect_values(cdist(far, far), {{0, 5}, {5, 0}}, exact);
}

TEST_CASE("cosine_similarity broadcasts, and raises small norms to eps") {
  const TensorOptions doubles{.dtype = float64};
  const Tensor a = tensor({{3.0, 4.0}, {0.0, 0.0}, {0.1, 0.0}}, doubles);
  expect_values(cosine_similarity(a, tensor({2, 0}, doubles), 1, 0.5), {0.6, 0.0, 0.2});
  CHECK_ERROR(cosine_similarity(tensor({1}), tensor({1}), 0), "cosine_similarity", "int64");
  Random random(502);
  expect_gradient([](const Tensors& x) { return cosine_similarity(x[0], x[1]); },
                  {random.dense({2, 3}, float64), random.dense({3}, float64)});
}

TEST_CASE("the cross product broadcasts, and cancels exactly") {
  const Tensor a = tensor({{1, 2, 3}, {0, 1, 0}}, {.dtype = float64});
  const Tensor b = tensor({4, 5, 6}, {.dtype = float64}).view({1, 3});
  expect_values(linalg::cross(a, b), {{-3, 6, -3}, {6, 0, -4}});
  expect_gradient([](const Tensors& x) { return linalg::cross(x[0], x[1]); }, {a, b});
  // 4097 * 4097 needs 25 bits.
  expect_values(linalg::cross(tensor({4097.0, 4096.0, 0.0}), tensor({4098.0, 4097.0, 0.0})), {0, 0, 1},
                exact);
  CHECK_ERROR(linalg::cross(a, b, 0), "cross", "size 3", "[2, 3]");
}

}  // namespace kiln::test
