#include "indexing/loops.h"

namespace kiln::test {

TEST_CASE("index tensors broadcast, and their dimensions come first unless they are neighbours") {
  Random random(411);
  for (int round = 0; round < 4; ++round) {
    const Array a = random.array({4, 4, 4, 4});
    const Array i = random_integers(random, {2, 1}, -4, 3);
    const Array j = random_integers(random, {3}, -4, 3);
    const auto pick = [](const Array& index, const Dims& at) {
      return (static_cast<std::int64_t>(index.at(at)) + 4) % 4;
    };
    const Tensor source = random.place(a);
    expect_array(source.index({Slice(), make(i), make(j)}), tabulate({4, 2, 3, 4}, float32, [&](Dims p) {
                   return a.at({p[0], pick(i, {p[1], 0}), pick(j, p[2]), p[3]});
                 }));
    expect_array(source.index({make(j), Slice(), make(i), make(j)}),
                 tabulate({2, 3, 4}, float32, [&](Dims p) {
                   return a.at({pick(j, p[1]), p[2], pick(i, {p[0], 0}), pick(j, p[1])});
                 }));
  }
}

TEST_CASE("integers, None, bools and 0-dim tensors mix with index tensors as in PyTorch") {
  const Tensor a = zeros({2, 3, 4});
  const Tensor index = tensor({0, 1, 1, 0, 1});
  expect_shape(a.index({0, Slice(), index}), {3, 5});
  expect_shape(a.index({None, index}), {1, 5, 3, 4});
  expect_shape(a.index({Ellipsis, true}), {2, 3, 4, 1});
  expect_shape(a.index({false}), {0, 2, 3, 4});
  expect_shape(a.index({tensor(true), index}), {5, 3, 4});
  CHECK(a.index({tensor(1)}).is_alias_of(a));
}

TEST_CASE("indexing a batch keeps channels-last") {
  const Tensor images = zeros({2, 3, 4, 5}, {.memory_format = channels_last});
  expect_layout(images.index({tensor({1, 0})}), {2, 3, 4, 5}, {60, 1, 15, 3});
}

TEST_CASE("masks read and write in row-major order, in any layout and across chunks") {
  Random random(412);
  for (const Dims& shape : {Dims{1, 1}, Dims{0, 3}, Dims{5, 7}, Dims{64, 64}, Dims{131, 97}}) {
    const Array a = random.array(shape);
    const Array mask = random_integers(random, shape, 0, 1, bool_);
    Array chosen{{0}, float32, {}};
    Array coordinates{{0, 2}, int64, {}};
    Array negated = a;
    for_each_position(shape, [&](const Dims& at) {
      if (mask.at(at) == 0) return;
      chosen.values.push_back(a.at(at));
      coordinates.values.insert(coordinates.values.end(), at.begin(), at.end());
      coordinates.shape[0] = ++chosen.shape[0];
      negated.values[flat_position(at, shape)] = -a.at(at);
    });
    expect_array(make(mask).nonzero(), coordinates);
    expect_array(make(a).masked_select(make(mask)), chosen);
    for (const Tensor& target : {make(a), make(a, {{1, shape[0]}})}) {
      expect_array(target.index({make(mask)}), chosen);
      expect_array(target.index_put_({make(mask)}, -make(chosen)), negated);
      CHECK(guards_intact(target));
    }
  }
}

TEST_CASE("nonzero counts NaN but not a negative zero, and a 0-dim tensor has no coordinates") {
  expect_values(tensor({-0.0, not_a_number, 0.0, 2.0}).nonzero(), {{1}, {3}});
  expect_shape(tensor(2.0).nonzero(), {1, 0});
  expect_shape(tensor(0.0).nonzero(), {0, 0});
}

TEST_CASE("assignment broadcasts its value, and accumulates repeated indices only when asked") {
  const Tensor rows = tensor({2, 0, 2});
  expect_values(zeros({3, 2}).index_put_({rows}, tensor({{{1.0, 2.0}}})), {{1, 2}, {0, 0}, {1, 2}});
  expect_values(ones({3, 2}).index_put_({rows, tensor({1})}, 5, true), {{1, 6}, {1, 1}, {1, 11}});
  expect_values(zeros({3, 2}).index_put_({tensor({true, false, true})}, 7), {{7, 7}, {0, 0}, {7, 7}});
}

TEST_CASE("one of the target's own elements can be assigned to a slice or through a mask") {
  const Tensor a = tensor({1.0, 2.0, 3.0});
  expect_values(a.index_put_({Slice(1)}, a[2]), {1, 3, 3});
  expect_values(a.index_put_({a > 0}, a[0]), {1, 1, 1});
}

TEST_CASE("square brackets refuse what PyTorch refuses") {
  Random random(413);
  const Tensor a = random.dense({2, 3});
  const Tensor pair = tensor({0, 1});
  CHECK_ERROR(a.index({tensor({0.0})}), "index", "float32");
  CHECK_ERROR(a.index({pair, tensor({0, 1, 2})}), "index", "[2]", "[3]");
  CHECK_ERROR(a.index({tensor({true, false, true})}), "index", "[3]", "[2, 3]");
  CHECK_ERROR(a.index({a > 0, pair}), "index", "too many");
  CHECK_ERROR(zeros({0, 0}).index({pair}), "index", "out of range");
  CHECK_ERROR(a.index_put_({pair}, ones({2})), "index_put_", "[2]", "[2, 3]");
  CHECK_ERROR(a.index_put_({pair}, tensor({1, 2, 3})), "index_put_", "int64");
  CHECK_ERROR(a.index_put_({pair}, a), "index_put_", "overlaps");
  CHECK_ERROR(a.index({tensor({-3})}), "index", "out of range");
  // The second position lies inside the tensor's memory, but outside its row.
  CHECK_ERROR(a.index_put_({tensor({0, 0}), tensor({0, 3})}, 100), "index_put_", "out of range");
  CHECK(values_of(a)[3] != 100);
  CHECK(guards_intact(a));
}

TEST_CASE("square brackets have the derivatives that differences give") {
  Random random(414);
  const Tensor a = random.dense({3, 2}, float64);
  const Tensor row = random.dense({2}, float64);
  const Tensor rows = tensor({2, -1, 0});
  const Tensor mask = tensor({{true, false}, {false, false}, {false, true}});
  expect_gradient([&](const Tensors& x) { return x[0].index({rows, tensor({1, 1, 0})}); }, {a});
  expect_gradient([&](const Tensors& x) { return x[0].t().index({mask.t()}); }, {a});
  expect_gradient([&](const Tensors& x) { return x[0].masked_select(mask); }, {row});
  expect_gradient([&](const Tensors& x) { return x[0].clone().index_put_({mask}, x[1]); }, {a, row});
  expect_gradient(
      [&](const Tensors& x) {
        return x[0].clone().index_put_({Slice(1), tensor({1, 0})}, x[1]);
      },
      {a, row});
  expect_gradient([&](const Tensors& x) { return x[0].clone().index_put_({rows}, x[1], true); }, {a, row});
}

}  // namespace kiln::test
