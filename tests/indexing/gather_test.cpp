#include "indexing/loops.h"

namespace kiln::test {

TEST_CASE("gather, scatter and scatter_add agree with plain loops") {
  Random random(401);
  for (int round = 0; round < 12; ++round) {
    const Dims shape = random_sizes(random, random.integer(1, 4), 5);
    const auto dim = random.integer(0, shape.size() - 1);
    Dims part = shape;
    for (std::int64_t& size : part) size = random.integer(1, size);
    part[dim] = random.integer(1, 7);
    const Array input = random_integers(random, shape, -9, 9, float32);
    const Array index = random_integers(random, part, 0, shape[dim] - 1);
    const Array src = random_integers(random, part, -9, 9, float32);
    const auto chosen = [&](Dims position) {
      position[dim] = static_cast<std::int64_t>(index.at(position));
      return flat_position(position, shape);
    };
    Array filled = input;
    Array summed = input;
    for_each_position(part, [&](const Dims& position) {
      filled.values[chosen(position)] = 100;
      summed.values[chosen(position)] += src.at(position);
    });

    const Tensor target = random.place(input);
    expect_array(target.gather(dim, make(index)), tabulate(part, float32, [&](const Dims& position) {
                   return input.values[chosen(position)];
                 }));
    expect_array(target.scatter(dim, make(index), 100), filled);
    expect_array(target.scatter_add_(dim, make(index), make(src)), summed);
    CHECK(guards_intact(target));
  }
}

TEST_CASE("index_select and index_add agree with plain loops, also on many threads") {
  Random random(402);
  for (const Dims& shape : {Dims{5}, Dims{3, 4, 5}, Dims{301, 230}}) {
    for (int dim = 0; dim < shape.size(); ++dim) {
      Dims part = shape;
      part[dim] += 2;
      const Array input = random_integers(random, shape, -9, 9, float32);
      const Array index = random_integers(random, part[dim], 0, shape[dim] - 1);
      const Array source = random_integers(random, part, -9, 9, float32);
      const auto chosen = [&](Dims position) {
        position[dim] = static_cast<std::int64_t>(index.values[position[dim]]);
        return flat_position(position, shape);
      };
      Array summed = input;
      for_each_position(part, [&](const Dims& at) { summed.values[chosen(at)] += 2 * source.at(at); });
      expect_array(make(input).index_select(dim, make(index)),
                   tabulate(part, float32, [&](const Dims& at) { return input.values[chosen(at)]; }));
      expect_array(make(input).index_add(dim, make(index), make(source), {.alpha = 2}), summed);
    }
  }
}

TEST_CASE("threads that share a scatter lose no update") {
  // No even share of the elements ends at the end of a row.
  const Tensor index = zeros({3, 40001}, {.dtype = int64});
  const Tensor values = ones({3, 40001});
  expect_values(zeros({3, 1}).scatter_add_(1, index, values), {{40001}, {40001}, {40001}}, exact);
  expect_values(zeros({1}).scatter_add_(0, index.view(-1), values.view(-1)), {120003}, exact);
}

TEST_CASE("a half-precision sum by index keeps growing past its precision") {
  const Tensor ones = kiln::ones({3000}, {.dtype = bfloat16});
  const Tensor index = zeros({3000}, {.dtype = int64});
  expect_values(zeros({2}, {.dtype = bfloat16}).index_add_(0, index, ones), {3008, 0}, exact);
}

TEST_CASE("0-dim and empty tensors are gathered and scattered") {
  const Tensor zero = tensor(0);
  const Tensor none = zeros({0}, {.dtype = int64});
  expect_values(tensor(3.0).gather(0, zero), 3);
  expect_values(tensor(3.0).index_select(0, tensor({0})), 3);
  expect_values(tensor(3.0).scatter(0, zero, tensor(6.0)), 6);
  expect_shape(ones({2, 3}).index_select(1, none), {2, 0});
  expect_values(ones({1, 2}).scatter_add(1, none, ones({4})), {{1, 1}});
}

TEST_CASE("an index out of range names its operation, touches no other memory and leaves the device usable") {
  Random random(403);
  const Tensor target = random.dense({3});
  for (const std::int64_t bad : {std::int64_t{3}, std::int64_t{-1}, INT64_MAX, INT64_MIN}) {
    const Tensor index = tensor({std::int64_t{1}, bad});
    CHECK_ERROR(target.gather(0, index), "gather", "out of range");
    CHECK_ERROR(target.index_select(0, index), "index_select", "out of range");
    CHECK_ERROR(target.scatter_(0, index, 1), "scatter", "out of range");
    CHECK_ERROR(target.scatter_add_(0, index, ones({2})), "scatter_add", "out of range");
    CHECK_ERROR(target.index_add_(0, index, ones({2})), "index_add", "out of range");
    CHECK_ERROR(embedding(index, ones({3, 2})), "embedding", "out of range");
    CHECK_ERROR(one_hot(index, 3), "one_hot", "out of range");
    CHECK(guards_intact(target));
  }
  expect_values(tensor({4.0, 5.0}).gather(0, tensor({1, 0})), {5, 4});
}

TEST_CASE("gathers and scatters refuse arguments that do not fit") {
  const Tensor a = ones({2, 3});
  const Tensor index = zeros({2, 2}, {.dtype = int64});
  CHECK_ERROR(a.gather(0, a), "gather", "int64", "float32");
  CHECK_ERROR(a.gather(0, index[0]), "gather", "[2]", "[2, 3]");
  CHECK_ERROR(a.gather(1, zeros({3, 1}, {.dtype = int64})), "gather", "dimension 0");
  CHECK_ERROR(a.scatter(0, index, ones({1, 2})), "scatter", "src", "[1, 2]");
  CHECK_ERROR(a.scatter(0, index, index), "scatter", "float32", "int64");
  CHECK_ERROR(a.scatter_(0, index, a), "scatter_", "overlaps");
  CHECK_ERROR(a.index_select(0, index), "index_select", "[2, 2]");
  CHECK_ERROR(a.index_add(0, index[0], ones({3})), "index_add", "[2, 3]", "[3]");
  CHECK_ERROR(embedding(index, a, 2), "embedding", "padding_idx 2");
  CHECK_ERROR(one_hot(index, 0), "one_hot", "got 0");
}

TEST_CASE("embedding looks up rows, and its padding row gets no gradient") {
  const Tensor weight = tensor({{1.0, 2.0}, {3.0, 4.0}, {5.0, 6.0}}).requires_grad_();
  const Tensor rows = embedding(tensor({{2, 0}, {0, 1}}), weight, -1);
  expect_values(rows, {{{5, 6}, {1, 2}}, {{1, 2}, {3, 4}}});
  rows.sum().backward();
  expect_values(weight.grad(), {{2, 2}, {1, 1}, {0, 0}});
}

TEST_CASE("one_hot infers its classes") {
  expect_values(one_hot(tensor({2, 0})), {{0, 0, 1}, {1, 0, 0}});
  expect_shape(one_hot(zeros({0}, {.dtype = int64}), 4), {0, 4});
  CHECK_ERROR(one_hot(zeros({0}, {.dtype = int64})), "one_hot", "infer");
}

TEST_CASE("repeat_interleave takes one count or one for each element") {
  const Tensor a = tensor({{1, 2}, {3, 4}});
  expect_values(a.repeat_interleave(2), {1, 1, 2, 2, 3, 3, 4, 4});
  expect_values(a.repeat_interleave(tensor({0, 3, 0, 1})), {2, 2, 2, 4});
  expect_values(a.repeat_interleave(tensor({2}), 1), {{1, 1, 2, 2}, {3, 3, 4, 4}});
  expect_values(repeat_interleave(tensor({1, 2, 0})), {0, 1, 1});
  CHECK_FALSE(a.repeat_interleave(1, 0).is_alias_of(a));
  CHECK_ERROR(a.repeat_interleave(tensor({3, -1}), 0), "repeat_interleave", "-1");
  CHECK_ERROR(a.repeat_interleave(tensor({INT64_MAX, INT64_MAX}), 0), "repeat_interleave", "overflows");
  CHECK_ERROR(a.repeat_interleave(tensor({1, 1, 1}), 0), "repeat_interleave", "got 3");
}

TEST_CASE("gathers and scatters have the derivatives that differences give") {
  Random random(404);
  const Tensor a = random.dense({3, 2}, float64);
  const Tensor b = random.dense({3, 2}, float64);
  const Tensor repeated = tensor({{2, 0}, {2, 1}});
  const Tensor distinct = tensor({{2, 0}, {1, 1}});
  const Tensor rows = tensor({2, 0, 2});
  expect_gradient([&](const Tensors& x) { return x[0].gather(0, repeated); }, {a});
  expect_gradient([&](const Tensors& x) { return x[0].index_select(0, rows); }, {a});
  expect_gradient([&](const Tensors& x) { return embedding(repeated, x[0]); }, {a});
  expect_gradient([&](const Tensors& x) { return x[0].repeat_interleave(rows, 0); }, {a});
  expect_gradient([&](const Tensors& x) { return x[0].repeat_interleave(2, 1); }, {a});
  expect_gradient([&](const Tensors& x) { return x[0].scatter(0, distinct, x[1]); }, {a, b});
  expect_gradient([&](const Tensors& x) { return x[0].scatter_add(0, repeated, x[1]); }, {a, b});
  expect_gradient([&](const Tensors& x) { return x[0].index_add(0, rows, x[1], {.alpha = -3}); }, {a, b});
}

TEST_CASE("backward refuses an index that has been overwritten") {
  const Tensor index = tensor({1, 0});
  const Tensor total = ones({2, 2}, {.requires_grad = true}).index_select(0, index).sum();
  index.zero_();
  CHECK_ERROR(total.backward(), "index_select");
}

}  // namespace kiln::test
