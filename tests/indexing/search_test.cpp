#include <algorithm>

#include "indexing/loops.h"

namespace kiln::test {

TEST_CASE("searchsorted counts the elements that come before each value") {
  Random random(481);
  for (const std::int64_t length : {0, 1, 37}) {
    const Array rows = tabulate({2, length}, float32, [](Dims p) { return p[1] / 3 - p[0]; });
    const Array values = random_integers(random, {2, 20}, -2, 14, float32);
    for (const bool right : {false, true}) {
      const Array expected = tabulate(values.shape, int64, [&](Dims p) {
        const auto row = rows.values.begin() + p[0] * length;
        return std::count_if(row, row + length,
                             [&](Number x) { return right ? x <= values.at(p) : x < values.at(p); });
      });
      expect_array(searchsorted(random.place(rows), make(values), {.right = right}), expected);
    }
  }
  const Tensor unsorted = tensor({5.0, not_a_number, 1.0, not_a_number});
  expect_values(searchsorted(unsorted, tensor({2.0, 9.0, not_a_number}), {.sorter = unsorted.argsort()}),
                {1, 2, 2});
  expect_values(bucketize(300, tensor({1, 100}, {.dtype = int8})), 2);
  CHECK_ERROR(searchsorted(ones({2, 3}), ones({3, 3})), "searchsorted", "[2, 3]", "[3, 3]");
  CHECK_ERROR(bucketize(1, ones({2, 3})), "bucketize", "[2, 3]");
}

TEST_CASE("isin finds equal elements, and NaN equals nothing") {
  const Tensor a = tensor({3.0, -0.0, 7.0, not_a_number, 9.0});
  const Tensor tests = tensor({7.0, not_a_number, 0.0, 7.0});
  expect_values(isin(a, tests), {false, true, true, false, false});
  expect_values(isin(a, tests, {.invert = true}), {true, false, false, true, true});
  expect_values(isin(a, zeros({0})), {false, false, false, false, false});
  expect_values(isin(tensor({44, 1}, {.dtype = uint8}), 300), {false, false});
}

TEST_CASE("unique gives values, their positions and their counts") {
  const UniqueOptions all{.return_inverse = true, .return_counts = true};
  const Tensor a = tensor({{3, 1, 1}, {0, 5, 0}, {3, 1, 1}, {3, 0, 9}});
  const UniqueResult flat = unique(a, all);
  expect_values(flat.values, {0, 1, 3, 5, 9});
  expect_values(flat.inverse, {{2, 1, 1}, {0, 3, 0}, {2, 1, 1}, {2, 0, 4}});
  expect_values(flat.counts, {3, 4, 3, 1, 1});
  const UniqueResult rows = unique(a, {.return_inverse = true, .dim = 0});
  expect_values(rows.values, {{0, 5, 0}, {3, 0, 9}, {3, 1, 1}});
  expect_values(rows.inverse, {2, 0, 2, 1});
  CHECK(!rows.counts.defined());
  const UniqueResult runs = unique_consecutive(tensor({2, 2, 1, 2}), all);
  expect_values(runs.values, {2, 1, 2});
  expect_values(runs.counts, {2, 1, 1});
  expect_shape(unique(a.narrow(0, 0, 0), all).counts, {0});
}

TEST_CASE("bincount counts, and keeps the digits of its weights") {
  const Tensor bins = tensor({2, 0, 2, 2});
  expect_values(bincount(bins, {}, 4), {1, 0, 3, 0});
  expect_values(bincount(bins, tensor({1e9, 4.0, 1.0, -1e9})), {4, 0, 1}, exact);
  expect_shape(bincount(bins.narrow(0, 0, 0)), {0});
  CHECK_ERROR(bincount(tensor({1, -3})), "bincount", "-3");
  CHECK_ERROR(bincount(ones({2})), "bincount", "float32");
}

}  // namespace kiln::test
