// Padding and triangles.

#include <algorithm>

#include "indexing/loops.h"

namespace kiln::test {

TEST_CASE("pad agrees with a plain loop in every mode, and negative amounts crop") {
  Random random(431);
  for (int round = 0; round < 24; ++round) {
    const std::string_view mode = round % 3 == 0 ? "constant" : round % 3 == 1 ? "reflect" : "replicate";
    const auto padded = static_cast<int>(random.integer(1, 3));
    Dims shape = random_sizes(random, random.integer(1, 2), 2);
    for (int i = 0; i < padded; ++i) shape.push_back(random.integer(3, 5));
    // Large results are made in parts.
    if (round >= 18) shape[0] = 60000 / count_of(shape) * shape[0];
    Dims amounts;
    Dims grown = shape;
    for (int i = 0; i < 2 * padded; ++i) {
      amounts.push_back(random.integer(-1, 2));
      grown[shape.size() - 1 - i / 2] += amounts.back();
    }
    const Array a = random.array(shape);
    const Array expected = tabulate(grown, float32, [&](Dims at) -> Number {
      for (std::int64_t i = 0; i < padded; ++i) {
        const std::int64_t last = shape[shape.size() - 1 - i] - 1;
        std::int64_t& position = at[shape.size() - 1 - i];
        position -= amounts[2 * i];
        const std::int64_t edge = std::clamp<std::int64_t>(position, 0, last);
        if (mode == "constant" && edge != position) return 0;
        position = mode == "reflect" ? 2 * edge - position : edge;
      }
      return a.at(at);
    });
    expect_array(pad(make(a), amounts, mode), expected);
  }
}

TEST_CASE("pad fills with its value, keeps channels-last and refuses what does not fit") {
  expect_values(pad(zeros({0}), {1, 1}, "constant", 2.5), {2.5, 2.5});
  const Tensor images = zeros({1, 2, 3, 3}, {.memory_format = channels_last});
  CHECK(pad(images, {1, 1, 1, 1}).is_contiguous(channels_last));
  const Tensor a = ones({2, 3});
  CHECK_ERROR(pad(a, {1}), "pad", "[1]");
  CHECK_ERROR(pad(a, {-4, 2}), "pad", "crop");
  CHECK_ERROR(pad(a, {INT64_MAX, 1}), "pad", "overflow");
  CHECK_ERROR(pad(a, {3, 0}, "reflect"), "pad", "reflection", "[2, 3]");
  CHECK_ERROR(pad(a, {1, 1, 1, 1}, "replicate"), "pad", "[2, 3]");
  CHECK_ERROR(pad(ones({2, 0}), {1, 1}, "replicate"), "pad", "empty");
  CHECK_ERROR(pad(a, {1, 1}, "reflect", 2), "pad", "no value");
  CHECK_ERROR(pad(a, {1, 1}, "wrap"), "pad", "'wrap'");
}

TEST_CASE("circular padding wraps around what cropping leaves") {
  const Tensor a = tensor({{1, 2, 3, 4}, {5, 6, 7, 8}}, {.dtype = float64});
  expect_values(pad(a, {4, 1}, "circular")[1], {5, 6, 7, 8, 5, 6, 7, 8, 5});
  expect_values(pad(a.unsqueeze(0), {-2, 1, 1, 0}, "circular")[0], {{7, 8, 7}, {3, 4, 3}, {7, 8, 7}});
  CHECK_ERROR(pad(a, {5, 0}, "circular"), "pad", "only once", "[2, 4]");
}

TEST_CASE("tril and triu keep their side of any diagonal") {
  Random random(432);
  const Array a = random.array({2, 3, 5});
  for (const std::int64_t diagonal : {INT64_MIN, -2L, 0L, 1L, INT64_MAX}) {
    const Array lower =
        tabulate(a.shape, float32, [&](Dims p) { return p[2] - p[1] <= diagonal ? a.at(p) : 0; });
    const Array upper =
        tabulate(a.shape, float32, [&](Dims p) { return p[2] - p[1] >= diagonal ? a.at(p) : 0; });
    expect_array(random.place(a).tril(diagonal), lower);
    expect_array(make(a).triu_(diagonal), upper);
  }
  expect_values(full({2, 2}, inf).tril(), {{inf, 0.0}, {inf, inf}});
  CHECK_ERROR(ones({3}).triu(), "triu", "[3]");
}

TEST_CASE("pad and the triangles have the derivatives that differences give") {
  Random random(433);
  const Tensor a = random.dense({1, 3, 4}, float64);
  for (const std::string_view mode : {"constant", "reflect", "replicate", "circular"})
    expect_gradient([&](const Tensors& x) { return pad(x[0], {2, -1, 1, 2}, mode); }, {a});
  expect_gradient([](const Tensors& x) { return x[0].tril(1); }, {a});
  expect_gradient([](const Tensors& x) { return x[0].clone().triu_(-1); }, {a});
}

}  // namespace kiln::test
