#include "support/testing.h"

namespace kiln::test {
namespace {

void expect_view(const Tensor& view, const Tensor& base, const Dims& shape, const Dims& strides,
                 std::int64_t offset = 0, Where where = Where()) {
  expect_layout(view, shape, strides, where);
  report(view.is_alias_of(base) ? "" : "it is a copy", where);
  report(view.storage_offset() == offset ? "" : "the offset is " + std::to_string(view.storage_offset()),
         where);
}

TEST_CASE("view, reshape, flatten and unflatten regroup dimensions without a copy") {
  const Tensor x = empty({2, 3, 4});
  expect_view(x.view({4, -1}), x, {4, 6}, {6, 1});
  expect_view(reshape(x, {-1}), x, {24}, {1});
  expect_view(flatten(x, 1), x, {2, 12}, {12, 1});
  expect_view(unflatten(x, -1, {2, -1}), x, {2, 3, 2, 2}, {12, 4, 2, 1});
  expect_view(x.permute({2, 0, 1}).view({2, 2, 6}), x, {2, 2, 6}, {2, 1, 4});
  expect_view(x.narrow(2, 1, 2).reshape({6, 2}), x, {6, 2}, {4, 1}, 1);
  expect_shape(empty({}).flatten(), {1});
  expect_shape(empty({1, 1}).view(Dims()), {});
  expect_shape(empty({0, 3}).view({-1, 5}), {0, 5});

  CHECK_ERROR(x.view({5, -1}), "view", "[5, -1]");
  CHECK_ERROR(x.reshape({-1, -1}), "reshape", "-1");
  CHECK_ERROR(empty({0}).reshape({0, -1}), "reshape", "[0, -1]");
  CHECK_ERROR(x.transpose(0, 1).view({24}), "view", "reshape");
  CHECK_ERROR(x.flatten(2, 1), "flatten");
  CHECK_ERROR(x.unflatten(1, {2, 2}), "unflatten", "[2, 2]");
}

TEST_CASE("an empty list is the shape of a 0-dim view, not a dtype") {
  expect_equal(tensor({2.5}).view({}), tensor(2.5));
}

TEST_CASE("reshape keeps the row-major order of any layout") {
  const GeneralKernelsGuard one_kernel;
  Random random(1);
  for (int round = 0; round < 300; ++round) {
    Array array = random.array(random.shape(4, 300));
    const Tensor x = random.place(array);
    Dims regrouped;
    for (const std::int64_t size : array.shape) {
      if (!regrouped.empty() && random.chance(0.4)) {
        regrouped[regrouped.size() - 1] *= size;
      } else if (size % 2 == 0 && random.chance(0.5)) {
        regrouped.push_back(2);
        regrouped.push_back(size / 2);
      } else {
        regrouped.push_back(size);
      }
    }
    INFO(x.shape(), x.stride(), " to ", regrouped);
    array.shape = regrouped;
    expect_array(x.reshape(regrouped), array, exact);
  }
}

TEST_CASE("squeeze and unsqueeze drop and add dimensions of size one") {
  const Tensor x = empty({1, 3, 1, 2});
  expect_view(squeeze(x), x, {3, 2}, {2, 1});
  expect_view(squeeze(x, {1, 2}), x, {1, 3, 2}, {6, 2, 1});
  expect_view(x.squeeze({}), x, {1, 3, 1, 2}, {6, 2, 2, 1});
  expect_view(unsqueeze(x, 1), x, {1, 1, 3, 1, 2}, {6, 6, 2, 2, 1});
  expect_view(x.unsqueeze(-1), x, {1, 3, 1, 2, 1}, {6, 2, 2, 1, 1});
  expect_shape(empty({}).squeeze(-1), {});
  CHECK_ERROR(x.unsqueeze(5), "unsqueeze", "5");
  CHECK_ERROR(x.squeeze({0, -4}), "squeeze");
}

TEST_CASE("permute and its relatives reorder the strides") {
  const Tensor x = empty({2, 3, 4});
  expect_view(permute(x, {-1, 0, 1}), x, {4, 2, 3}, {1, 12, 4});
  expect_view(transpose(x, 0, -2), x, {3, 2, 4}, {4, 12, 1});
  expect_view(x.T(), x, {4, 3, 2}, {1, 4, 12});
  expect_view(t(x[1]), x, {4, 3}, {1, 4}, 12);
  expect_view(movedim(x, 0, -1), x, {3, 4, 2}, {4, 1, 12});
  expect_view(x.movedim({2, 1}, {0, 1}), x, {4, 3, 2}, {1, 4, 12});
  expect_shape(empty({}).t(), {});
  CHECK_ERROR(x.t(), "t", "3");
  CHECK_ERROR(x.permute({0, 1}), "permute", "[0, 1]");
  CHECK_ERROR(x.permute({0, 1, 1}), "permute");
  CHECK_ERROR(x.movedim({0, 1}, {2}), "movedim");
}

TEST_CASE("expand repeats through a stride of zero") {
  const Tensor x = empty({3, 1});
  expect_view(x.expand({2, -1, 4}), x, {2, 3, 4}, {0, 1, 0});
  expect_view(x.expand_as(empty({3, 5})), x, {3, 5}, {1, 0});
  expect_shape(x.expand({3, 0}), {3, 0});
  CHECK_ERROR(x.expand({4, 1}), "expand", "[3, 1]", "[4, 1]");
  CHECK_ERROR(x.expand({3}), "expand");
  CHECK_ERROR(x.expand({-1, 3, 1}), "expand", "-1");
}

TEST_CASE("narrow, select and slice move the offset, and only slice clamps") {
  const Tensor x = empty({4, 6});
  const std::int64_t most = std::numeric_limits<std::int64_t>::max();
  expect_view(narrow(x, 1, -4, 3), x, {4, 3}, {6, 1}, 2);
  expect_view(select(x, 1, -1), x, {4}, {6}, 5);
  expect_view(x.slice(1, 1, 100, 2), x, {4, 3}, {6, 2}, 1);
  expect_view(x.slice(0, -100, -1), x, {3, 6}, {6, 1});
  expect_shape(x.slice(0, 3, 1), {0, 6});
  expect_shape(x.slice(0, -most - 1, most, most), {1, 6});
  expect_shape(x.narrow(0, 4, 0), {0, 6});
  CHECK_ERROR(x.narrow(1, 4, 3), "narrow", "6");
  CHECK_ERROR(x.narrow(1, 1, most), "narrow");
  CHECK_ERROR(x[4], "select", "4");
  CHECK_ERROR(x[0][0][0], "select");
  CHECK_ERROR(x.slice(0, 0, 4, -1), "slice", "step");
}

TEST_CASE("basic indexing gives views and assigns through them") {
  const Tensor x = zeros({3, 4, 5});
  expect_view(x.index({1, Slice(1, None), Slice(None, None, 2)}), x, {3, 3}, {5, 2}, 25);
  expect_view(x.index({Ellipsis, -1}), x, {3, 4}, {20, 5}, 4);
  expect_shape(x.index({None, Ellipsis, None, 0}), {1, 3, 4, 1});
  CHECK_ERROR(x.index({0, 0, 0, 0}), "index");
  CHECK_ERROR(x.index({0, 4}), "4");

  const Tensor grid = zeros({2, 3});
  grid.index_put_({Slice(), 1}, 7);
  grid.index_put_({1, Slice(1, None)}, tensor({{8.0, 9.0}}));
  expect_values(grid, {{0, 7, 0}, {0, 8, 9}});
  static_assert(!std::is_assignable_v<Tensor, Tensor>, "a[0] = b would write nothing");
}

TEST_CASE("diagonal and as_strided stay inside the storage") {
  const Tensor x = empty({3, 4});
  expect_view(diagonal(x), x, {3}, {5});
  expect_view(x.diagonal(2), x, {2}, {5}, 2);
  expect_view(x.diagonal(-1), x, {2}, {5}, 4);
  expect_view(x.diagonal(1, 1, 0), x, {2}, {5}, 4);
  expect_shape(x.diagonal(9), {0});
  expect_view(as_strided(x[1], {2, 2}, {3, 4}), x, {2, 2}, {3, 4}, 4);
  CHECK_ERROR(x.diagonal(0, 1, -1), "diagonal");
  CHECK_ERROR(x.as_strided({2, 2}, {4, 4}, 4), "as_strided", "12");
  CHECK_ERROR(x.as_strided({2}, {-1}, 4), "as_strided", "-1");
  CHECK_ERROR(x.as_strided({2}, {1}, -1), "as_strided", "-1");
  CHECK_ERROR(x.as_strided({2}, {1, 1}), "as_strided");
}

TEST_CASE("split, chunk and unbind cut a tensor into views") {
  const Tensor x = empty({2, 5});
  expect_view(split(x, 2, 1).at(2), x, {2, 1}, {5, 1}, 4);
  expect_view(split(x, {1, 0, 4}, -1).at(2), x, {2, 4}, {5, 1}, 1);
  expect_view(unbind(x, 1).at(3), x, {2}, {5}, 3);
  CHECK(chunk(x, 4, 1).size() == 3);
  CHECK(empty({0}).chunk(3).size() == 3);
  CHECK(empty({0}).split(2).size() == 1);
  CHECK(empty({0}).unbind().empty());
  CHECK_ERROR(x.split(0), "split");
  CHECK_ERROR(x.split({2, 2}, 1), "split", "5");
  CHECK_ERROR(x.chunk(0), "chunk");
}

TEST_CASE("a view as another dtype shows the same bytes") {
  const Tensor x = tensor({1.0, -2.0});
  expect_values(x.view(int32), {0x3f800000, -0x40000000});
  expect_values(x.view(uint8), {0, 0, 0x80, 0x3f, 0, 0, 0, 0xc0});
  CHECK_ERROR(empty({3}).view(float64), "view", "float64");
  CHECK_ERROR(empty({4}).narrow(0, 1, 2).view(float64), "view", "float64");
}

TEST_CASE("a view keeps its storage alive and shares writes") {
  Tensor base = tensor({1.0, 2.0, 3.0});
  const Tensor tail = detach(base).slice(0, 1);
  base.fill_(5);
  base = Tensor();
  const Tensor other = zeros({3});
  expect_values(tail, {5, 5});
}

TEST_CASE("contiguity ignores dimensions of size one and empty tensors") {
  CHECK(empty({3, 1}).t().is_contiguous());
  CHECK(empty({3, 0}).t().is_contiguous());
  CHECK(!empty({3, 2}).t().is_contiguous());
  CHECK(!empty({1}).expand({2}).is_contiguous());
  CHECK(empty({2, 4, 5, 3}).permute({0, 3, 1, 2}).is_contiguous(channels_last));
  CHECK(empty({2, 1, 4, 5}).is_contiguous({.memory_format = channels_last}));
  CHECK(!empty({2, 3, 4, 5}).is_contiguous(channels_last));
  CHECK(!empty({2, 3}).is_contiguous(channels_last));
}

}  // namespace
}  // namespace kiln::test
