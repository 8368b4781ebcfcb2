// Reduction kernels against a plain loop. Sum, argmax and var stand for the three kinds of accumulator: one
// value, a value with its position, and a tuple.

#include <algorithm>
#include <numeric>

#include "support/testing.h"

namespace kiln::test {
namespace {

using Group = std::vector<Number>;

Number total(const Group& group) { return std::accumulate(group.begin(), group.end(), Number(0)); }

Number first_greatest(const Group& group) {
  return std::max_element(group.begin(), group.end()) - group.begin();
}

Number variance(const Group& group) {
  if (group.size() < 2) return not_a_number;
  const Number average = total(group) / group.size();
  Number squares = 0;
  for (const Number value : group) squares += (value - average) * (value - average);
  return squares / (group.size() - 1);
}

/// With the reduced dimensions kept. No `dims` means all.
Array reduced(const Array& array, const Dims& dims, DType dtype, Number (*reduce)(const Group&)) {
  Array result{dims.empty() ? Dims::filled(array.shape.size(), 1) : array.shape, dtype, {}};
  for (const std::int64_t dim : dims) result.shape[dim] = 1;
  std::vector<Group> groups(count_of(result.shape));
  Dims position = Dims::filled(array.shape.size(), 0);
  for (const Number value : array.values) {
    std::int64_t index = 0;
    for (int d = 0; d < position.size(); ++d) index = index * result.shape[d] + position[d] % result.shape[d];
    groups[index].push_back(value);
    advance(position, array.shape);
  }
  for (const Group& group : groups) result.values.push_back(reduce(group));
  return result;
}

void check_reductions(const Array& array, const Layout& layout, const Dims& dims) {
  INFO(array.shape, layout.strides, layout.offset, " over ", dims);
  const Tensor x = make(array, layout);
  expect_array(x.sum(dims, true), reduced(array, dims, float32, total), exact);
  expect_array(x.var(dims, {.keepdim = true}), reduced(array, dims, float32, variance),
               Tolerance{2e-5, 1e-6});
  if (dims.size() > 1 || array.values.empty()) return;
  const Tensor positions = x.argmax(dims.empty() ? std::nullopt : std::optional(dims[0]), true);
  expect_array(positions, reduced(array, dims, int64, first_greatest));
}

/// Small whole numbers, which sum exactly in any order and often tie.
Array whole_terms(Random& random, const Dims& shape) {
  const double reach = count_of(shape) > 5000 ? 300 : 9;
  Array array = random.array(shape, int32, {-reach, reach});
  array.dtype = float32;
  return array;
}

void check_random_reductions(Random& random, int rounds, int most_dims) {
  for (int round = 0; round < rounds; ++round) {
    const Array array = whole_terms(random, random.shape(most_dims, 1000));
    Dims dims = random.permutation(array.shape.size());
    for (std::int64_t drop = random.integer(0, dims.size()); drop > 0; --drop) dims.erase(0);
    check_reductions(array, random.layout(array.shape), dims);
  }
}

TEST_CASE("reductions are right for random shapes, strides and dimensions") {
  Random random(1);
  check_random_reductions(random, 250, 5);
}

TEST_CASE("the general reduction kernel serves every layout") {
  const GeneralKernelsGuard general;
  Random random(2);
  check_random_reductions(random, 120, max_rank);
  check_reductions(whole_terms(random, {3, 20011}), {{1, 3}}, {1});
}

TEST_CASE("reductions handle every length of a row and of a column") {
  Random random(3);
  for (int length = 1; length <= 140; length += on_cuda() ? 7 : 1) {
    const Array array = whole_terms(random, {3, length});
    check_reductions(array, {{length, 1}, length % 4}, {1});
    check_reductions(array, {{length, 1}, length % 4}, {0});
  }
}

TEST_CASE("reductions that are split over threads or blocks count each element once") {
  Random random(4);
  const std::int64_t many = on_cuda() ? 20011 : 150001;
  for (const Dims& shape : {Dims{3, many}, Dims{many, 3}, Dims{many / 300, 1031}}) {
    const Array array = whole_terms(random, shape);
    for (const Dims& dims : {Dims{}, Dims{0}, Dims{1}}) {
      // Thousands of blocks that each reduce three elements would only keep a simulated GPU busy.
      if (on_cuda() && !dims.empty() && shape[dims[0]] == 3) continue;
      check_reductions(array, row_major(shape), dims);
    }
    check_reductions(array, {{1, shape[0] + 1}}, {});
  }
}

TEST_CASE("narrow columns, batches of short rows and rows in pieces count each element once") {
  Random random(6);
  for (const std::int64_t width : {2, 5, 9, 49}) {
    Array array = whole_terms(random, {on_cuda() ? 3 : 17, 259, width});
    for (const Dims& dims : {Dims{1}, Dims{2}, Dims{0, 1}, Dims{0, 2}}) {
      check_reductions(array, row_major(array.shape), dims);
      Array halves = array;
      halves.dtype = float16;
      expect_array(make(halves).sum(dims, true), reduced(array, dims, float16, total));
    }
  }
}

TEST_CASE("a reduction reads broadcast dimensions") {
  const Tensor x = tensor({{1.0}, {2.0}}).expand({3, 2, 50});
  expect_values(x.sum({0, 2}), {150, 300});
  expect_values(x.sum(), 450);
  expect_values(x.argmax(), 50);
}

TEST_CASE("a reduction gives the same bits on every run") {
  const Tensor x = Random(5).dense({on_cuda() ? 40 : 600, 1001});
  for (const Dims& dims : {Dims{}, Dims{0}, Dims{1}}) {
    const Tensor first = x.sum(dims);
    for (int run = 0; run < 3; ++run) expect_equal(x.sum(dims), first);
  }
}

}  // namespace
}  // namespace kiln::test
