// The pieces of random programs. See Note [Skeletons].
//
// Where a last bit may move, no result may jump. So only fresh inputs are compared or truncated, and a
// program with a backward has no maximum.

#include <algorithm>
#include <cmath>

#include "schedule/programs/draft.h"

namespace kiln::test {
namespace {

double some_number(Draft& d) { return d.random.real({0.3, 1.7}); }
Slot operand_for(Draft& d, Slot first) { return d.fitted(d.pick(), d.shape_of(first)); }
Slot scaled(Draft& d, Slot x) { return d.binary("mul", x, some_number(d)); }
Slot plus_another(Draft& d, Slot x) { return d.binary("add", x, operand_for(d, x)); }
Slot activated(Draft& d, Slot x) { return d.unary(d.learns ? "tanh" : "relu", x); }
Slot at_least_1d(Draft& d, Slot x) { return d.shape_of(x).empty() ? d.reshape(x, {1}) : x; }
Slot rows_of(Draft& d) { return d.with_rank(d.some_view(d.pick()), d.random.pick({2, 3})); }

Slot row_mean(Draft& d, Slot x) {
  return d.call("mean", {{"input", x}, {"dim", Dims{-1}}, {"keepdim", true}});
}

void add_two(Draft& d) { d.offer(plus_another(d, d.some_view(d.pick()))); }

void add_in_place(Draft& d) {
  const Slot target = d.some_view(d.pick());
  d.write("add_", {{"input", target}, {"other", operand_for(d, target)}});
}

void assign(Draft& d) {
  const Slot target = d.some_view(d.pick());
  d.write("copy_", {{"input", target}, {"src", operand_for(d, target)}});
}

void copy(Draft& d) {
  const Slot source = at_least_1d(d, d.some_view(d.pick()));
  d.offer(d.random.chance(0.7) ? d.unary("clone", source)
                               : d.call("flip", {{"input", source}, {"dims", Dims{d.some_dim(source)}}}));
}

/// The sum may not be joined with the write, unless it reads only where that writes.
void stencil(Draft& d) {
  const Slot grid = at_least_1d(d, d.pick());
  const int dim = d.some_dim(grid);
  const std::int64_t length = std::max<std::int64_t>(d.shape_of(grid)[dim] - 1, 0);
  const auto part = [&] { return d.slice(grid, dim, d.random.integer(0, 1), length); };
  const Slot first = part();
  const Slot sum = d.offer(d.binary("add", first, part()));
  d.write("copy_", {{"input", part()}, {"src", sum}});
}

void reduce(Draft& d) {
  const Slot x = d.offer_now_and_then(scaled(d, at_least_1d(d, d.some_view(d.pick()))));
  const Slot sums =
      d.offer(d.call("sum", {{"input", x}, {"dim", Dims{d.some_dim(x)}}, {"keepdim", d.random.chance(0.5)}}));
  d.offer(plus_another(d, sums));
}

void concatenate(Draft& d) {
  Slot x = d.pick();
  // Short pieces are not worth following.
  if (Dims shape = d.shape_of(x); count_of(shape) < 16) {
    shape.insert(0, 9);
    x = d.call("expand", {{"input", x}, {"size", shape}});
  }
  const int dim = d.random.chance(0.6) ? 0 : d.some_dim(x);
  const Slot first = d.offer_now_and_then(scaled(d, x));
  const Slot second = scaled(d, d.slice(x, dim, d.random.pick({0, 0, 0, 1}), d.shape_of(x)[dim]));
  d.offer(scaled(d, d.call("cat", {{"tensors", std::vector{first, second}}, {"dim", dim}})));
}

Slot times_a_weight(Draft& d, Slot x, std::int64_t columns) {
  const std::int64_t depth = d.shape_of(x).back();
  const double reach = 2 / std::sqrt(static_cast<double>(depth));
  return d.offer_now_and_then(d.binary("matmul", x, d.weight({depth, columns}, {-reach, reach})));
}

/// A product with a bias, and another with a residual.
void multiply(Draft& d) {
  const Slot x = rows_of(d);
  const std::int64_t columns = d.random.pick({1, 7, 16, 24, 33});
  const Slot sums = times_a_weight(d, x, columns);
  const Slot hidden = d.binary("add", sums, d.weight({columns}));
  d.offer(d.binary("add", times_a_weight(d, hidden, d.shape_of(x).back()), x));
}

void convolve(Draft& d) {
  const Slot x = d.with_rank(d.some_view(d.pick()), 4);
  const std::int64_t channels = d.random.pick({1, 3, 4, 8});
  const Slot sums = d.convolve(x, channels, d.random.pick({1, 3, 3, 3}));
  d.offer(activated(d, d.batch_norm(sums)));
}

/// A convolution's result is added to, cut by channels, convolved again and pooled.
void convolve_twice(Draft& d) {
  const Slot x = d.with_rank(d.pick(), 4);
  const Slot first = d.offer(plus_another(d, d.offer_now_and_then(d.batch_norm(d.convolve(x, 4, 3)))));
  const std::int64_t channels = d.random.pick({1, 2, 4, 4});
  const Slot part = d.slice(first, 1, d.random.integer(0, 4 - channels), channels);
  const Slot second = d.convolve(part, channels, 3, d.random.chance(0.3) ? channels : 1);
  d.offer(d.call(d.learns ? "avg_pool2d" : "max_pool2d",
                 {{"input", second}, {"kernel_size", 2}, {"padding", 1}}));
}

void normalise(Draft& d) {
  const Slot x = rows_of(d);
  const bool is_in_place = d.skeleton.chance(0.4);
  const Slot other = operand_for(d, x);
  if (is_in_place) d.write("add_", {{"input", x}, {"other", other}});
  const Slot sum = d.offer(is_in_place ? x : d.binary("add", x, other));
  const Dims row{d.shape_of(sum).back()};
  d.offer(d.skeleton.chance(0.5)
              ? d.call("softmax", {{"input", sum}, {"dim", d.random.pick({-1, -1, -1, 0})}})
              : d.call("layer_norm", {{"input", sum}, {"normalized_shape", row}, {"weight", d.weight(row)}}));
}

/// A step on a single number.
void count(Draft& d) { d.binary("add_", d.input(Dims::filled(d.random.pick({0, 1, 2}), 1)), 1.0); }

void draw(Draft& d) {
  const Slot x = d.some_view(d.pick());
  count(d);
  d.unary("rand_like", x);
  count(d);
  d.offer(d.skeleton.chance(0.5) ? d.binary("mul", x, d.offer(d.unary("rand_like", x)))
                                 : d.call("dropout", {{"input", x}, {"p", 0.25}, {"train", true}}));
}

void mix_dtypes(Draft& d) {
  const Slot x = d.some_view(d.pick());
  const DType dtype = d.skeleton.pick({float16, bfloat16, float64});
  const Slot first = d.convert(x, dtype);
  const Slot narrow = d.binary("mul", first, d.convert(x, dtype));
  const Slot counts = d.input(d.random.broadcastable_to(d.shape_of(x)), int32);
  d.offer(d.convert(d.binary("add", narrow, counts), float32));
}

void look_up(Draft& d) {
  const Slot x = d.with_rank(d.some_view(d.pick()), 2);
  const std::int64_t size = d.shape_of(x)[1];
  const Slot index = d.input({d.random.pick({0, 1, 3, 9, 9})}, int64, {0, static_cast<double>(size - 1)});
  // With no rows, no index is read.
  if (d.shape_of(x)[0] != 0) d.indices.push_back(index);
  count(d);
  const Slot found = d.offer(d.call("index_select", {{"input", x}, {"dim", 1}, {"index", index}}));
  count(d);
  const Slot bent = d.offer(d.unary("sin", found));
  if (d.skeleton.chance(0.5)) return;
  // On a GPU the order of colliding additions is not fixed.
  const Slot once = d.slice(index, 0, 0, 1);
  d.write("index_add_", {{"input", x}, {"dim", 1}, {"index", once}, {"source", d.slice(bent, 1, 0, 1)}});
}

/// Work on weights alone, and one sum made twice, perhaps with a write in between.
void from_weights(Draft& d) {
  const Slot x = d.some_view(d.pick());
  const Slot table = d.offer(scaled(d, d.weight(d.random.broadcastable_to(d.shape_of(x)))));
  const Slot sum = d.binary("add", x, table);
  if (d.random.chance(0.3)) d.write("fill_", {{"input", d.some_view(table)}, {"value", some_number(d)}});
  const Slot again = d.binary("add", x, table);
  const Slot mask = d.binary("gt", d.input(d.shape_of(table)), 0.0);
  d.offer(d.call("where", {{"condition", mask}, {"input", sum}, {"other", again}}));
}

void spell_out_a_norm(Draft& d) {
  Slot x = rows_of(d);
  if (d.skeleton.chance(0.5)) x = d.offer(d.binary("sub", x, row_mean(d, x)));
  const Slot squares = d.offer_now_and_then(row_mean(d, d.call("pow", {{"input", x}, {"exponent", 2}})));
  const Slot unit = d.binary("mul", x, d.unary("rsqrt", d.binary("add", squares, 1e-3)));
  d.offer(d.binary("mul", unit, d.weight({d.shape_of(x).back()})));
}

void spell_out_attention(Draft& d) {
  const Slot x = d.with_rank(d.pick(), 4);
  const Slot keys = d.call("transpose", {{"input", x}, {"dim0", -1}, {"dim1", -2}});
  const double scale = 0.5 / static_cast<double>(d.shape_of(x).back());
  const Slot scores = d.offer_now_and_then(d.binary("mul", d.binary("matmul", x, keys), scale));
  d.offer(d.binary("matmul", d.call("softmax", {{"input", scores}, {"dim", -1}}), x));
}

}  // namespace

std::span<const Fragment> plain_fragments() {
  static constexpr Fragment all[] = {add_two, add_two, add_in_place, assign, copy, stencil};
  return all;
}

std::span<const Fragment> rich_fragments() {
  // Those that are a pass's only chance come twice.
  static constexpr Fragment all[] = {from_weights, reduce,         concatenate,      multiply,
                                     convolve,     convolve_twice, normalise,        draw,
                                     mix_dtypes,   look_up,        spell_out_a_norm, spell_out_attention,
                                     concatenate,  normalise,      multiply};
  return all;
}

}  // namespace kiln::test
