#include <cmath>

#include "support/testing.h"

namespace kiln::test {
namespace {

/// The array of this shape whose element at each position is the source's at `from(position)`.
Array gathered(const Array& source, const Dims& shape, const std::function<Dims(Dims)>& from) {
  Array result{shape, source.dtype, {}};
  Dims position = Dims::filled(shape.size(), 0);
  for (std::int64_t left = count_of(shape); left > 0; --left, advance(position, shape)) {
    result.values.push_back(source.at(from(position)));
  }
  return result;
}

TEST_CASE("fill_, zero_ and copy_ write every element and nothing else") {
  const Tensor x = make(Random(1).array({2, 3}), {{7, 2}, 1});
  expect_values(x.fill_(2.5), {{2.5, 2.5, 2.5}, {2.5, 2.5, 2.5}});
  expect_values(x.zero_(), {{0, 0, 0}, {0, 0, 0}});
  expect_values(x.fill_(tensor(4)), {{4, 4, 4}, {4, 4, 4}});
  expect_values(x.copy_(tensor({1.0, 2.0, 3.0})), {{1, 2, 3}, {1, 2, 3}});
  CHECK(guards_intact(x));
  CHECK_ERROR(x.fill_(tensor({1.0, 2.0})), "fill_", "[2]");
  CHECK_ERROR(empty({2}, {.dtype = int8}).fill_(128), "fill_", "128", "int8");
}

TEST_CASE("clone always copies, and contiguous and to only when they must") {
  const Tensor x = tensor({{1.0, 2.0, 3.0}, {4.0, 5.0, 6.0}});
  CHECK(x.contiguous().is_same(x));
  CHECK(x.to(float32).is_same(x));
  CHECK(x.to(x).is_same(x));
  CHECK(!x.to({.copy = true}).is_alias_of(x));
  CHECK(!clone(x).is_alias_of(x));
  expect_layout(x.t().clone(), {3, 2}, {1, 3});
  expect_layout(x.t().clone({.memory_format = contiguous_format}), {3, 2}, {2, 1});
  expect_layout(x.t().contiguous(), {3, 2}, {2, 1});
  expect_values(x.t().contiguous(), {{1, 4}, {2, 5}, {3, 6}});

  const Tensor image = Random(2).dense({2, 3, 4, 5});
  expect_layout(image.contiguous(channels_last), {2, 3, 4, 5}, {60, 1, 15, 3});
  expect_equal(image.contiguous({.memory_format = channels_last}), image);
  CHECK_ERROR(x.contiguous(channels_last), "contiguous", "4");
}

TEST_CASE("conversion from and to float32 rounds, truncates or tests for zero") {
  for (const DType dtype : all_dtypes) {
    CAPTURE(dtype);
    Array array = Random(3).array({70}, float32, {dtype == uint8 ? 0.0 : -120.0, 120});
    array.values[5] = 0;
    array.values[6] = 0.25;
    const Tensor converted = make(array).to(dtype);
    array.dtype = dtype;
    expect_array(converted, array, exact);

    Array back = read(converted);
    back.dtype = float32;
    expect_array(converted.to(float32), back, exact);
  }
  expect_values(tensor({257, -1, 128}).to(int8), {1, -1, -128});
  expect_values(tensor({256, 0}).to(bool_), {true, false});
  expect_values(tensor({not_a_number, -0.0}).to(bool_), {true, false});
}

TEST_CASE("half-precision conversion is exact for ties, subnormals, overflow and NaN") {
  for (const DType dtype : {float16, bfloat16}) {
    CAPTURE(dtype);
    Array patterns{{65536 / 7}, int16, {}};
    for (int i = 0; i < patterns.shape[0]; ++i) patterns.values.push_back(7 * i);
    Array wide = read(make(patterns).view(dtype));
    wide.dtype = float32;
    expect_array(make(patterns).view(dtype).to(float32), wide, exact);

    // Each value, moved by quarters of the way to its neighbour.
    const Number quarter_ulp = dtype == float16 ? 0x1p-12 : 0x1p-9;
    for (std::size_t i = 0; i < wide.values.size(); ++i) {
      Number& value = wide.values[i];
      if (!std::isfinite(value) || value == 0) continue;
      value = stored_as(float32, value + std::ldexp(quarter_ulp * (i % 4), std::ilogb(value)));
    }
    wide.values[0] = 65520;
    wide.values[1] = std::numeric_limits<float>::max();
    wide.values[2] = 0x1p-25;
    expect_array(make(wide).to(dtype), {wide.shape, dtype, wide.values}, exact);
  }
}

TEST_CASE("tensors in any layout move between this device and the CPU") {
  const GeneralKernelsGuard one_kernel;
  Random random(4);
  for (int round = 0; round < 40; ++round) {
    const Array array = random.array(random.shape(4, 200));
    const Tensor host = random.place(array).cpu();
    CHECK(host.device().is_cpu());
    expect_array(host, array, exact);
    expect_array(host.to(default_device()), array, exact);
    const Tensor target = random.tensor(array.shape);
    expect_array(target.copy_(host), array, exact);
    CHECK(guards_intact(target));
  }
}

TEST_CASE("only a 0-dim CPU tensor mixes with a GPU's") {
  const Tensor x = tensor({1.0, 2.0});
  expect_values(x * tensor(3.0).cpu(), {3, 6});
  if (!on_cuda()) return;
  CHECK(x.cpu().cuda().device() == x.device());
  CHECK_ERROR(x + x.cpu(), "add", "cpu", "cuda:0");
  CHECK_ERROR(cat({x, x.cpu()}), "cat", "cpu", "cuda:0");
}

TEST_CASE("repeat, flip and roll match their definitions in any layout") {
  const GeneralKernelsGuard few_kernels;
  Random random(5);
  for (int round = 0; round < 100; ++round) {
    const Array array = random.array(random.shape(4, 60));
    const Dims& shape = array.shape;
    if (shape.empty()) continue;
    const Tensor x = random.place(array);
    const std::int64_t dim = random.integer(0, shape.size() - 1);
    const std::int64_t shift = random.integer(-9, 9);
    INFO(shape, x.stride(), " dim ", dim, " shift ", shift);

    expect_array(flip(x, dim), gathered(array, shape, [&](Dims at) {
                   at[dim] = shape[dim] - 1 - at[dim];
                   return at;
                 }));
    expect_array(roll(x, shift, dim), gathered(array, shape, [&](Dims at) {
                   at[dim] = (at[dim] - shift + 9 * shape[dim]) % shape[dim];
                   return at;
                 }));

    Dims repeats;
    Dims repeated;
    for (const std::int64_t size : shape) {
      repeats.push_back(random.integer(1, 3));
      repeated.push_back(size * repeats.back());
    }
    expect_array(x.repeat(repeats), gathered(array, repeated, [&](Dims at) {
                   for (int d = 0; d < shape.size(); ++d) at[d] %= shape[d];
                   return at;
                 }));
  }
}

TEST_CASE("repeat, tile, flip and roll handle their edge cases") {
  const Tensor x = tensor({{1.0, 2.0}, {3.0, 4.0}});
  expect_values(x[0].repeat({2, 2}), {{1, 2, 1, 2}, {1, 2, 1, 2}});
  expect_values(tile(x, {2}), {{1, 2, 1, 2}, {3, 4, 3, 4}});
  expect_shape(x.repeat({0, 3}), {0, 6});
  CHECK(!x.repeat({1, 1}).is_alias_of(x));
  expect_values(x.flip({0, -1}), {{4, 3}, {2, 1}});
  expect_values(x.roll(1), {{4, 1}, {2, 3}});
  expect_values(x.roll({1, 1}, {0, 1}), {{4, 3}, {2, 1}});
  expect_equal(x.roll(std::numeric_limits<std::int64_t>::min()), x);
  CHECK_ERROR(x.repeat({2}), "repeat", "[2]");
  CHECK_ERROR(x.repeat({1, -1}), "repeat", "-1");
  CHECK_ERROR(x.flip({0, 0}), "flip");
  CHECK_ERROR(x.roll({1, 1}, {0}), "roll");
}

TEST_CASE("repeat works at the highest rank") {
  const Dims twos = Dims::filled(max_rank, 2);
  Dims repeats = Dims::filled(max_rank, 1);
  repeats[0] = repeats[max_rank - 1] = 2;
  Dims repeated = twos;
  repeated[0] = repeated[max_rank - 1] = 4;
  const Array array = Random(6).array(twos);
  expect_array(make(array).repeat(repeats), gathered(array, repeated, [](Dims at) {
                 for (std::int64_t& index : at) index %= 2;
                 return at;
               }));
}

TEST_CASE("cat and stack join tensors and promote them") {
  const Tensor a = tensor({{1.0, 2.0}, {3.0, 4.0}});
  expect_values(cat({a, a.t()}), {{1, 2}, {3, 4}, {1, 3}, {2, 4}});
  expect_values(cat({a, empty({2, 0}), a.narrow(1, 1, 1)}, -1), {{1, 2, 2}, {3, 4, 4}});
  expect_equal(cat({empty({0}), a}, 1), a);
  expect_equal(cat({tensor({1, 2}), tensor({0.5, 1.5})}), tensor({1.0, 2.0, 0.5, 1.5}));
  expect_values(stack({a[0], a[1]}, -1), {{1, 3}, {2, 4}});
  expect_values(stack({a[0][0], a[1][1]}), {1, 4});
  const Tensor image = ones({2, 3, 4, 5}, {.memory_format = channels_last});
  CHECK(cat({image, image}, 1).is_contiguous(channels_last));

  CHECK_ERROR(cat({}), "cat");
  CHECK_ERROR(cat({a, empty({2, 3})}), "cat", "[2, 2]", "[2, 3]");
  CHECK_ERROR(cat({a[0][0], a[0][0]}), "cat");
  CHECK_ERROR(stack({a, a[0]}), "stack", "[2, 2]", "[2]");
}

}  // namespace
}  // namespace kiln::test
