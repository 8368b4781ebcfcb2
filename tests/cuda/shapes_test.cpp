// Sizes at which a GPU's planning changes course: grid-stride loops, split reductions, partial tiles and
// tails.

#include <kiln/convolution.h>

#include <numeric>

#include "cuda/simulation.h"

namespace kiln::test {
namespace {

/// Small whole numbers, so that every order of summing gives the same result.
std::vector<float> pattern(std::int64_t count) {
  std::vector<float> values(count);
  for (std::int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(i * 7919 % 13 - 6);
  return values;
}

TEST_CASE("every template serves long, wide and unaligned matrices") {
  SKIP_UNLESS(on_cuda(), "needs a GPU");
  using Size = std::pair<std::int64_t, std::int64_t>;
  for (const Size& size :
       {Size{1, 300'001}, {3, 40'004}, {40'003, 4}, {33, 65}, {516, 520}, {2050, 3}, {1, 1}}) {
    for (const std::int64_t offset : {0, 1}) {
      const std::int64_t rows = size.first;
      const std::int64_t columns = size.second;
      INFO(rows << " x " << columns << " at offset " << offset);
      const std::vector<float> values = pattern(rows * columns + offset);
      std::vector<float> row_sums(rows);
      std::vector<float> column_sums(columns);
      std::vector<float> doubled;
      std::vector<float> transposed(rows * columns);
      for (std::int64_t i = 0; i < rows * columns; ++i) {
        const float value = values[offset + i];
        row_sums[i / columns] += value;
        column_sums[i % columns] += value;
        doubled.push_back(2 * value);
        transposed[i % columns * rows + i / columns] = value;
      }
      const Tensor a = tensor(values).narrow(0, offset, rows * columns).view({rows, columns});
      CHECK((a + a).to_vector<float>() == doubled);
      CHECK(a.t().contiguous().to_vector<float>() == transposed);
      CHECK(a.sum(1).to_vector<float>() == row_sums);
      CHECK(a.sum(0).to_vector<float>() == column_sums);
      CHECK(a.sum().item<float>() == std::accumulate(row_sums.begin(), row_sums.end(), 0.0F));
      const GeneralKernelsGuard general;
      CHECK(a.t().contiguous().to_vector<float>() == transposed);
      CHECK(a.sum(0).to_vector<float>() == column_sums);
    }
  }
}

// With the case above, this is what runs on other architectures and under compute-sanitizer. A new template
// belongs here.
TEST_CASE("every template serves an operation with a known answer") {
  SKIP_UNLESS(on_cuda(), "needs a GPU");
  constexpr std::int64_t count = 10'000;
  const Tensor rising = arange(count, {.dtype = float32});
  expect_values(rising[3] + rising[4], 7);
  expect_values(rising[3].sum(), 3);
  expect_values(rising.view({100, 100}).narrow(1, 4, 8).exp()[0][0].log().round(), 4);
  expect_values(rising.to(bfloat16).argmin(), 0);
  expect_equal(ones({count}).cumsum(0), rising + 1);
  expect_equal((count - 1 - rising).sort().values, rising);
  expect_equal(rising.nonzero().view({-1}), arange(1, count));
  const Tensor halves = ones({300}, {.dtype = float16});
  expect_values(zeros({2}, {.dtype = float16}).index_add(0, arange(300).remainder(2), halves), {150, 150});
  expect_values(zeros({2, 4096}).softmax(1).sum(1), {1, 1});
  const Tensor integers = ones({70, 70}, {.dtype = int32});
  expect_equal(integers.matmul(integers), integers * 70);
}

TEST_CASE("every template serves a convolution in tiles, by elements and with split sums") {
  SKIP_UNLESS(on_cuda(), "needs a GPU");
  const GeneralKernelsGuard without_cudnn;
  for (const std::int64_t channels : {2, 9}) {
    // Each pixel of the input lies under one tap of one window, but for the last row, which lies under none.
    const Tensor x = ones({2, channels, 41, 42}, {.requires_grad = true});
    const Tensor w = ones({channels, channels, 2, 2}, {.requires_grad = true});
    const Tensor y = conv2d(x, w, {}, {.stride = 2});
    y.backward(ones_like(y));
    const auto count = static_cast<double>(channels);
    expect_equal(y, full({2, channels, 20, 21}, 4 * count));
    expect_equal(x.grad().narrow(2, 0, 40), full({2, channels, 40, 42}, count));
    expect_equal(x.grad().select(2, 40), zeros({2, channels, 42}));
    expect_equal(w.grad(), full(w.shape(), 2.0 * 20 * 21));
  }
}

constexpr std::int64_t past_32_bits = (std::int64_t{1} << 32) + 1000;

/// Nothing on a GPU that is too small.
std::optional<Tensor> huge_bytes() {
  try {
    return empty({past_32_bits}, {.dtype = uint8});
  } catch (const OutOfMemoryError&) {
    return std::nullopt;
  }
}

TEST_CASE("a GPU reaches elements that lie more than 2^32 apart") {
  SKIP_UNLESS(on_cuda(), "needs a GPU");
  const std::optional<Tensor> bytes = huge_bytes();
  SKIP_UNLESS(bytes, "needs 4 GiB of GPU memory");
  const Tensor rows = bytes->as_strided({33, 32}, {std::int64_t{1} << 27, 1});
  const Tensor values = arange(33 * 32).remainder(251).to(uint8).view({33, 32});
  rows.copy_(values);
  expect_equal(bytes->narrow(0, std::int64_t{1} << 32, 32), values[32]);
  expect_equal(rows.t().contiguous(), values.t());
  expect_equal(rows.sum(0), values.sum(0));
  expect_equal(rows.sum(1), values.sum(1));
}

TEST_CASE("a real GPU fills, sums and searches more than 2^32 elements") {
  SKIP_UNLESS(on_cuda() && !on_simulator(), "needs a real GPU");
  const std::optional<Tensor> bytes = huge_bytes();
  SKIP_UNLESS(bytes, "needs 4 GiB of GPU memory");
  bytes->fill_(1)[past_32_bits - 3].fill_(2);
  expect_values(bytes->sum(), past_32_bits + 1);
  expect_values(bytes->argmax(), past_32_bits - 3);
}

}  // namespace
}  // namespace kiln::test
