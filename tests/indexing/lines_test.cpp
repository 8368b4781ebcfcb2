// Running sums and sorts. The sizes lie on both sides of those at which the kernels cut or merge.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "indexing/loops.h"

namespace kiln::test {
namespace {

/// Calls `visit` with the row-major positions of each line along `dim`.
void for_each_line(const Dims& shape, int dim, const std::function<void(std::vector<std::size_t>)>& visit) {
  Dims starts = shape;
  starts[dim] = 1;
  for_each_position(starts, [&](Dims position) {
    std::vector<std::size_t> line;
    for (; position[dim] < shape[dim]; ++position[dim]) line.push_back(flat_position(position, shape));
    visit(line);
  });
}

Array running_sums(Array array, int dim, DType dtype) {
  array.dtype = dtype;
  for_each_line(array.shape, dim, [&](const std::vector<std::size_t>& line) {
    Number sum = 0;
    for (const std::size_t at : line) array.values[at] = stored_as(dtype, sum += array.values[at]);
  });
  return array;
}

Array stable_order(const Array& array, int dim, bool descending) {
  const auto is_less = [](Number a, Number b) { return a < b || (std::isnan(b) && !std::isnan(a)); };
  Array order{array.shape, int64, array.values};
  for_each_line(array.shape, dim, [&](const std::vector<std::size_t>& line) {
    std::vector<std::size_t> places(line.size());
    std::iota(places.begin(), places.end(), 0);
    std::stable_sort(places.begin(), places.end(), [&](std::size_t a, std::size_t b) {
      return is_less(array.values[line[descending ? b : a]], array.values[line[descending ? a : b]]);
    });
    for (std::size_t i = 0; i < line.size(); ++i) order.values[line[i]] = places[i];
  });
  return order;
}

struct Case {
  Dims shape;
  int dim;
};

}  // namespace

TEST_CASE("cumsum agrees with a plain loop on short and long rows and columns") {
  Random random(421);
  const Case cases[] = {{{1}, 0},      {{0, 3}, 1},    {{3, 0}, 1},     {{301, 3}, 1},    {{9, 100}, 1},
                        {{5, 200}, 1}, {{3, 1030}, 1}, {{2, 33000}, 1}, {{3, 7, 600}, 1}, {{2, 700, 3}, 1}};
  for (const Case& each : cases) {
    const Array floats = random.array(each.shape);
    expect_array(make(floats).cumsum(each.dim), running_sums(floats, each.dim, float32),
                 Tolerance{2e-7, 1e-9});
    const Array integers = random_integers(random, each.shape, -100, 100, int8);
    expect_array(make(integers).cumsum(each.dim), running_sums(integers, each.dim, int64));
  }
}

TEST_CASE("cumsum converts first, works in place on any layout, and does not stall in low precision") {
  expect_values(tensor({1.5, 1.5}).cumsum(0, {.dtype = int64}), {1, 2});
  expect_values(tensor(3.0).cumsum(0), 3);
  const Tensor a = tensor({{1.0, 2.0}, {3.0, 4.0}});
  a.t().cumsum_(1);
  expect_values(a.cumsum_(1), {{1, 3}, {4, 10}});
  expect_values(ones({4096}, {.dtype = bfloat16}).cumsum(0)[-1], 4096, exact);
  expect_values(tensor({1.0, inf, 1.0, -inf, 1.0}).cumsum(0), {1.0, inf, inf, not_a_number, not_a_number});
  CHECK_ERROR(a.cumsum(2), "cumsum", "2");
  CHECK_ERROR(a.cumsum_(0, {.dtype = float64}), "cumsum_", "float64");
}

TEST_CASE("sorts are stable on short and long rows") {
  Random random(422);
  const Case cases[] = {{{1}, 0},     {{0, 3}, 1}, {{3, 0}, 1},    {{700, 3}, 1},
                        {{49, 5}, 0}, {{2048}, 0}, {{2, 2049}, 1}, {{10300}, 0}};
  for (const Case& each : cases) {
    const bool descending = random.chance(0.5);
    for (const Array& a : {random.array(each.shape), random_integers(random, each.shape, -300, 300)}) {
      const Array order = stable_order(a, each.dim, descending);
      const ValuesIndices sorted = make(a).sort(each.dim, descending);
      expect_array(sorted.indices, order);
      expect_array(sorted.values, tabulate(a.shape, a.dtype, [&](Dims at) {
                     at[each.dim] = static_cast<std::int64_t>(order.at(at));
                     return a.at(at);
                   }));
    }
  }
}

TEST_CASE("NaN of either sign sorts last, zeros are equal, and the integers' ends keep their order") {
  for (const DType dtype : {float16, float32, float64}) {
    const Tensor a = make({{7}, dtype, {not_a_number, 0.0, inf, -not_a_number, -0.0, -inf, -1}});
    expect_values(a.argsort(), {5, 6, 1, 4, 2, 0, 3});
    expect_values(a.argsort(0, true), {0, 3, 2, 1, 4, 6, 5});
  }
  Random random(423);
  const Array ends = tabulate({99}, int64, [&](const Dims&) {
    return random.pick({INT64_MIN, INT64_MAX, -1L});
  });
  expect_array(make(ends).argsort(), stable_order(ends, 0, false));
  expect_array(make(ends).argsort(0, true), stable_order(ends, 0, true));
}

TEST_CASE("topk is the start of the stable order") {
  Random random(424);
  const Array a = random_integers(random, {2, 4200}, -900, 900, float32);
  for (const std::int64_t k : {0, 1, 5, 150, 2500}) {
    const bool largest = k % 2 == 1;
    const Array order = stable_order(a, 1, largest);
    expect_array(make(a).topk(k, 1, largest).indices,
                 tabulate({2, k}, int64, [&](const Dims& at) { return order.at(at); }));
  }
  expect_values(tensor({{1.0, 6.0}, {5.0, 2.0}, {3.0, 4.0}}).topk(2, 0).values, {{5, 6}, {3, 4}});
  expect_values(tensor(7.0).topk(1).values, 7);
  CHECK_ERROR(make(a).topk(3, 0), "topk", "[2, 4200]", "got 3");
}

TEST_CASE("the scan, sort and nonzero templates compile for old and new GPUs") {
  SKIP_UNLESS(on_cuda(), "needs a GPU");
  const Tensor a = make({{2}, float64, {1, 0}});
  for (const auto& work :
       std::vector<std::function<void()>>{[&] { a.cumsum(0); }, [&] { a.argsort(); }, [&] { a.nonzero(); }}) {
    const LaunchTrace trace;
    work();
    for (const char* architecture : {"sm_75", "sm_90", "sm_120"})
      CHECK(trace.records().front().ptx(architecture).find(".entry") != std::string::npos);
  }
}

TEST_CASE("cumsum, sort and topk have the derivatives that differences give") {
  Random random(425);
  const Tensor a = random.dense({3, 4}, float64);
  expect_gradient([](const Tensors& x) { return x[0].cumsum(0); }, {a});
  expect_gradient([](const Tensors& x) { return x[0].clone().cumsum_(1); }, {a});
  expect_gradient([](const Tensors& x) { return x[0].sort(0, true).values; }, {a});
  expect_gradient([](const Tensors& x) { return x[0].topk(2).values; }, {a});
}

}  // namespace kiln::test
