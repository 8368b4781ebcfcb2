// What topk, cat and the additions to slices ask of a GPU.

#include "cuda/traffic.h"

namespace kiln::test {
namespace {

TEST_CASE("topk reads a long row once, and sorts only what it keeps") {
  SKIP_UNLESS(on_simulator(), "needs the simulated GPU");
  const Tensor x = Random(1).dense({1, 50000});
  const LaunchTrace trace;
  const Traffic traffic([&] { x.topk(50); });
  // Two selections, one sort of 50 elements, and the gather of their values.
  CHECK(traffic.launches == 4);
  CHECK(trace.records().at(1).recipe.starts_with("topk"));
  CHECK(traffic.read + traffic.written <= 1.5 * bytes_of(x));
  CHECK(traffic.launches_with_stack == 0);
}

TEST_CASE("cat and stack are one launch, whatever the layouts") {
  SKIP_UNLESS(on_simulator(), "needs the simulated GPU");
  Random random(2);
  std::vector<Tensor> parts(37);
  for (Tensor& part : parts) part = random.tensor({3, 4, 5});
  CHECK(Traffic([&] { cat(parts, 1); }).launches == 1);
  parts.resize(2);
  CHECK(Traffic([&] { stack(parts, 0); }).launches == 1);

  const Tensor a = ones({64, 256});
  const Traffic traffic([&] { cat({a, a, a}, 1); });
  CHECK(traffic.launches == 1);
  CHECK(traffic.launches_with_stack == 0);
  CHECK(traffic.read + traffic.written == 6 * bytes_of(a));
}

TEST_CASE("half index_add_ and embedding's gradient touch only the rows that are named") {
  SKIP_UNLESS(on_simulator(), "needs the simulated GPU");
  const Tensor index = tensor({3, 900, 3, 17, 0, 511, 900, 3});
  const Tensor rows = ones({8, 128}, {.dtype = bfloat16});
  const Tensor table = zeros({4000, 128}, {.dtype = bfloat16});
  // The rows are added up in float32, and the index counts in every warp. The table has 500 times their
  // bytes.
  const Traffic added([&] { table.index_add_(0, index, rows); });
  CHECK(added.read + added.written <= 30 * bytes_of(rows));

  const Tensor found = embedding(index, table.requires_grad_());
  const Traffic gradient([&] { found.backward(rows); });
  CHECK(gradient.read + gradient.written <= bytes_of(table) + 30 * bytes_of(rows));
}

}  // namespace
}  // namespace kiln::test
