#include "indexing/loops.h"

namespace kiln::test {
namespace {

Tensor four_rows() { return tensor({{1.0, -8.0}, {3.0, 4.0}, {-5.0, 6.0}, {0.0, -2.0}}, {.dtype = float64}); }

}  // namespace

TEST_CASE("embedding_bag reduces each bag, leaves out padding and gives zeros for an empty one") {
  const Tensor weight = four_rows();
  const Tensor input = tensor({0, 1, 3, 2, 3});
  const Tensor offsets = tensor({0, 3, 3});
  expect_values(embedding_bag(input, weight, {.offsets = offsets, .mode = "sum"}),
                {{4, -6}, {0, 0}, {-5, 4}});
  expect_values(embedding_bag(input, weight, {.offsets = offsets, .padding_idx = -1}),
                {{2, -2}, {0, 0}, {-5, 6}});
  expect_values(embedding_bag(input, weight, {.offsets = offsets, .mode = "max"}), {{3, 4}, {0, 0}, {0, 6}});
  expect_values(embedding_bag(input, weight,
                              {.offsets = tensor({0, 1, 5}), .mode = "sum", .include_last_offset = true}),
                {{1, -8}, {-2, 6}});
  expect_values(embedding_bag(tensor({{0, 1}, {1, 1}}), weight.t()),
                {{-3.5, 3.5, 0.5, -1.0}, {-8.0, 4.0, 6.0, -2.0}});

  for (const std::string_view mode : {"mean", "max"}) {
    expect_gradient(
        [&](const Tensors& x) { return embedding_bag(input, x[0], {.offsets = offsets, .mode = mode}); },
        {weight});
  }
  expect_gradient(
      [&](const Tensors& x) {
        return embedding_bag(input, x[0], {.offsets = offsets, .mode = "sum", .per_sample_weights = x[1]});
      },
      {weight, weight.flatten().narrow(0, 0, 5)});
}

TEST_CASE("embedding_bag refuses bad indices and offsets") {
  const Tensor weight = four_rows();
  const Tensor input = tensor({0, 1, 3});
  for (const Tensor& offsets : {tensor({1, 2}), tensor({0, 4}), tensor({0, 2, 1}), tensor({0, -1})})
    CHECK_ERROR(embedding_bag(input, weight, {.offsets = offsets}), "embedding_bag", "out of range");
  CHECK_ERROR(embedding_bag(tensor({{0, 4}, {0, 0}}), weight), "embedding_bag", "out of range");
  CHECK_ERROR(embedding_bag(input, weight), "embedding_bag", "offsets");
  CHECK_ERROR(embedding_bag(input, weight, {.mode = "min"}), "embedding_bag", "'min'");
}

TEST_CASE("the mean of a half-precision bag may have a sum beyond the dtype") {
  const Tensor weight = full({1, 2}, 60000, {.dtype = float16});
  expect_values(embedding_bag(zeros({1, 3000}, {.dtype = int64}), weight)[0], {60000, 60000}, exact);
}

TEST_CASE("embedding can limit the norms of its rows and scale their gradients by frequency") {
  const Tensor weight = four_rows().requires_grad_();
  const Tensor rows = embedding(tensor({1, 3, 1}), weight, {}, {.max_norm = 2.5, .scale_grad_by_freq = true});
  expect_values(weight.detach(), {{1.0, -8.0}, {1.5, 2.0}, {-5.0, 6.0}, {0.0, -2.0}}, Tolerance{1e-6});
  rows.backward(tensor({{1, 2}, {3, 4}, {5, 6}}, {.dtype = float64}));
  expect_values(weight.grad(), {{0, 0}, {3, 4}, {0, 0}, {3, 4}});
}

}  // namespace kiln::test
