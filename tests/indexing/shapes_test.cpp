#include "indexing/loops.h"

namespace kiln::test {
namespace {

/// 0, 1, 2 and so on, as float64.
Tensor counting(const Dims& shape) {
  return make(tabulate(shape, float64, [&](const Dims& at) { return flat_position(at, shape); }));
}

}  // namespace

TEST_CASE("unfold views sliding windows, and sums their gradients") {
  const Tensor a = counting({2, 5});
  expect_values(a.unfold(1, 3, 2), {{{0, 1, 2}, {2, 3, 4}}, {{5, 6, 7}, {7, 8, 9}}});
  CHECK(a.unfold(1, 3, 2).is_alias_of(a));
  expect_shape(a.unfold(0, 1, INT64_MAX), {1, 5, 1});
  expect_shape(counting({}).unfold(0, 1, 1), {1});
  CHECK_ERROR(a.unfold(1, 6, 1), "unfold", "[2, 5]", "6");
  CHECK_ERROR(a.unfold(1, 2, 0), "unfold", "step");
  for (const int dim : {0, 1})
    expect_gradient([&](const Tensors& x) { return x[0].unfold(dim, 2, 1); }, {counting({3, 4})});
}

TEST_CASE("tensor_split cuts at positions or into sections") {
  const Tensor a = counting({7});
  const Tensors sections = tensor_split(a, 3);
  REQUIRE(sections.size() == 3);
  expect_values(sections[0], {0, 1, 2});
  expect_values(sections[2], {5, 6});
  const Tensors pieces = tensor_split(a, {4, 2, -1});
  REQUIRE(pieces.size() == 4);
  expect_shape(pieces[1], {0});
  expect_values(pieces[2], {2, 3, 4, 5});
  CHECK(tensor_split(a, {5}).size() == 2);
  CHECK(tensor_split(a, tensor(5)).size() == 5);
  for (const Tensor& given : {tensor(5), tensor({2, 4})})
    CHECK_ERROR(Graph([&] { tensor_split(a, given); }), "tensor_split", "as numbers");
  CHECK_ERROR(tensor_split(a, 0), "tensor_split", "got 0");
  CHECK_ERROR(tensor_split(a, INT64_MAX), "tensor_split", "sections");
}

TEST_CASE("grids and stacks put each tensor along its own dimension") {
  const Tensor x = counting({3});
  const Tensor y = counting({2});
  expect_values(meshgrid({x, y})[0], {{0, 0}, {1, 1}, {2, 2}});
  expect_values(meshgrid({x, y}, "xy")[0], {{0, 1, 2}, {0, 1, 2}});
  expect_values(cartesian_prod({y, y}), {{0, 0}, {0, 1}, {1, 0}, {1, 1}});
  expect_shape(broadcast_tensors({x, counting({2, 1})})[0], {2, 3});
  expect_values(hstack({x, y, counting({})}), {0, 1, 2, 0, 1, 0});
  expect_values(vstack({y, counting({1, 2})}), {{0, 1}, {0, 1}});
  expect_values(column_stack({y, counting({2, 2})}), {{0, 0, 1}, {1, 2, 3}});
  expect_shape(dstack({x, x}), {1, 3, 2});
  CHECK_ERROR(meshgrid({x, y}, "ji"), "meshgrid", "'ji'");
  CHECK_ERROR(vstack({x, y}), "vstack", "[1, 2]");
}

TEST_CASE("diag, diag_embed and rot90 move elements as their definitions say") {
  const Tensor a = counting({2, 3});
  expect_values(diag(a, 1), {1, 5});
  CHECK(!diag(a).is_alias_of(a));
  expect_values(diag(a[1].narrow(0, 0, 2), -1), {{0, 0, 0}, {3, 0, 0}, {0, 4, 0}});
  expect_values(rot90(a), {{2, 5}, {1, 4}, {0, 3}});
  expect_values(rot90(a, -1), {{3, 0}, {4, 1}, {5, 2}});
  expect_values(rot90(a, 6), {{5, 4, 3}, {2, 1, 0}});
  CHECK_ERROR(diag_embed(a, INT64_MIN), "diag_embed", "overflow");
  expect_gradient([](const Tensors& x) { return diag_embed(x[0], 1, 2, 0); }, {a});
}

TEST_CASE("a functional scatter is one copy and one write, and leaves its input alone") {
  const Tensor a = counting({2, 3});
  const Tensor src = counting({2, 2});
  Tensor result;
  CHECK(count_launches([&] { result = slice_scatter(a, src, 1, 0, {}, 2); }) == 2);
  expect_values(result, {{0, 1, 1}, {2, 4, 3}});
  expect_values(select_scatter(a, src[1], 1, -3), {{2, 1, 2}, {3, 4, 5}});
  expect_values(diagonal_scatter(a, src[1], 1), {{0, 2, 2}, {3, 4, 3}});
  expect_values(as_strided_scatter(a, src[1], {2}, {3}), {{2, 1, 2}, {3, 4, 5}});
  expect_values(a, {{0, 1, 2}, {3, 4, 5}});
  CHECK_ERROR(slice_scatter(a, src, 1), "slice_scatter", "[2, 3]", "[2, 2]");
  CHECK_ERROR(select_scatter(a, src[0], 1, 3), "select_scatter", "out of range");
  expect_gradient([](const Tensors& x) { return slice_scatter(x[0], x[1], 1, 1); }, {a, src});
  expect_gradient([](const Tensors& x) { return as_strided_scatter(x[0], x[1], {2, 2}, {3, 1}); }, {a, src});
}

TEST_CASE("the shuffles agree with plain loops, and keep channels-last") {
  Random random(461);
  const Array deep = random.array({2, 8, 2, 3}, float64);
  const Array wide = tabulate({2, 2, 4, 6}, float64, [&](Dims p) {
    return deep.at({p[0], p[1] * 4 + p[2] % 2 * 2 + p[3] % 2, p[2] / 2, p[3] / 2});
  });
  expect_array(pixel_shuffle(random.place(deep), 2), wide);
  expect_array(pixel_unshuffle(make(wide), 2), deep);
  expect_array(channel_shuffle(make(deep), 2), tabulate(deep.shape, float64, [&](Dims p) {
                 return deep.at({p[0], p[1] % 2 * 4 + p[1] / 2, p[2], p[3]});
               }));
  CHECK(pixel_shuffle(make(deep).contiguous(channels_last), 2).is_contiguous(channels_last));
  expect_shape(pixel_shuffle(counting({0, 4, 1, 1}), 2), {0, 1, 2, 2});
  CHECK_ERROR(pixel_shuffle(make(deep), 3), "pixel_shuffle", "[2, 8, 2, 3]");
  CHECK_ERROR(pixel_unshuffle(make(deep), 2), "pixel_unshuffle", "multiples of 2");
  expect_gradient([](const Tensors& x) { return channel_shuffle(pixel_unshuffle(x[0], 2), 2); },
                  {counting({1, 2, 2, 2})});
}

TEST_CASE("unsqueeze_, squeeze_ and t_ change the tensor for all its handles, and its history follows") {
  const Tensor a = counting({2, 3});
  const Tensors handles{a};
  const Tensor row = a[1];
  CHECK(a.t_().unsqueeze_(0).is_same(a));
  expect_values(handles[0], {{{0, 3}, {1, 4}, {2, 5}}});
  expect_values(row, {3, 4, 5});
  CHECK_ERROR(a.t_(), "t_", "[1, 3, 2]");
  expect_shape(a.squeeze_(), {3, 2});

  expect_gradient(
      [](const Tensors& x) {
        Tensor base = x[0] * 2;
        const Tensor earlier = base[0];
        base.t_();
        earlier.unsqueeze_(0).mul_(3);
        const NoGradGuard no_grad;
        return base.unsqueeze_(1);
      },
      {counting({2, 2})});
}

TEST_CASE("a leaf changes its shape only with gradients off and no graph, and takes its gradient along") {
  const Tensor leaf = counting({1, 2}).requires_grad_();
  CHECK_ERROR(leaf.t_(), "t_", "leaf");
  Tensor doubled = leaf * 2;
  doubled.backward(counting({1, 2}));
  const NoGradGuard no_grad;
  CHECK_ERROR(leaf.t_(), "t_", "graph");
  CHECK(!doubled.detach_().requires_grad());
  expect_values(leaf.t_().grad(), {NestedList{0}, NestedList{2}});
}

TEST_CASE("a Graph refuses to reshape in place a tensor from before the capture") {
  const Tensor a = counting({2, 2});
  CHECK_ERROR(Graph([&] { a.t_(); }), "t_", "Graph");
  expect_values(a, {{0, 1}, {2, 3}});
}

TEST_CASE("gradients that add up many half-precision terms round once") {
  // A sum in bfloat16 stops growing at 256.
  const TensorOptions options{.dtype = bfloat16, .requires_grad = true};
  const auto gradient_of = [](const Tensor& result, const Tensor& input) {
    return autograd::grad({result}, {input}, {ones_like(result)})[0];
  };
  const Tensor line = zeros({639}, options);
  expect_values(gradient_of(line.unfold(0, 320, 1), line)[319], 320, exact);
  expect_values(gradient_of(line.as_strided({320, 320}, {1, 1}), line)[319], 320, exact);
  // Rounding 257 to 256 first would give 768.
  const Tensor one = zeros({1, 1}, options);
  expect_values(gradient_of(one.repeat({257, 3}), one).view({}), 772, exact);
}

}  // namespace kiln::test
