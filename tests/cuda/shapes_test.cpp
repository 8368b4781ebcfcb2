// Sizes at which a GPU's planning changes course: grid-stride loops, split reductions, partial tiles and
// tails.

#include <numeric>

#include "support/testing.h"

namespace kiln::test {
namespace {

/// Small whole numbers, so that every order of summing gives the same result.
std::vector<float> pattern(std::int64_t count) {
  std::vector<float> values(count);
  for (std::int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(i * 7919 % 13 - 6);
  return values;
}

TEST_CASE("every template serves long, wide and unaligned matrices") {
  if (!on_cuda()) return;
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

}  // namespace
}  // namespace kiln::test
