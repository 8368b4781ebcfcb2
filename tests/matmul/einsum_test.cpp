#include <string>

#include "indexing/loops.h"

namespace kiln::test {
namespace {

/// Sums over every value of the letters 'a' to 'd', which have these sizes.
Array einsum_by_loops(const std::vector<std::string>& subscripts, const std::vector<Array>& operands,
                      const std::string& output, const Dims& sizes) {
  const auto pick = [](const std::string& letters, const Dims& values) {
    Dims picked;
    for (const char letter : letters) picked.push_back(values[letter - 'a']);
    return picked;
  };
  Array result = tabulate(pick(output, sizes), float64, [](const Dims&) { return 0; });
  for_each_position(sizes, [&](const Dims& at) {
    Number term = 1;
    for (std::size_t i = 0; i < operands.size(); ++i) term *= operands[i].at(pick(subscripts[i], at));
    result.values[flat_position(pick(output, at), result.shape)] += term;
  });
  return result;
}

}  // namespace

TEST_CASE("einsum agrees with plain loops on random equations") {
  Random random(491);
  for (int round = 0; round < 40; ++round) {
    Dims sizes = Dims::filled(4, 1);
    std::vector<std::string> subscripts(random.integer(1, 4));
    std::vector<Array> arrays;
    Tensors operands;
    std::string equation;
    for (std::string& letters : subscripts) {
      const bool broadcasts = random.chance(0.2);
      Dims shape;
      for (std::int64_t rank = random.integer(0, 3); rank > 0; --rank) {
        const std::int64_t letter = random.integer(0, 3);
        letters += static_cast<char>('a' + letter);
        shape.push_back(broadcasts && letter < 2 ? 1 : 2 + letter % 2);
        sizes[letter] = std::max(sizes[letter], shape.back());
      }
      arrays.push_back(random_integers(random, shape, -3, 3, float64));
      operands.push_back(make(arrays.back()));
      equation += (arrays.size() == 1 ? "" : ",") + letters;
    }
    std::string output;
    for (const std::int64_t position : random.permutation(4)) {
      const auto letter = static_cast<char>('a' + position);
      if (equation.find(letter) != std::string::npos && random.chance(0.5)) output += letter;
    }
    equation.append("->").append(output);
    CAPTURE(equation);
    expect_array(einsum(equation, operands), einsum_by_loops(subscripts, arrays, output, sizes));
  }
}

TEST_CASE("einsum's ellipsis broadcasts, its implied output is alphabetical, and a path changes no value") {
  Random random(492);
  const Array a = random_integers(random, {2, 1, 4}, -3, 3, float64);
  const Array b = random_integers(random, {4, 3}, -3, 3, float64);
  const Dims sizes{2, 3, 4, 1};
  expect_array(einsum("...i, i...", {make(a), make(b)}), einsum_by_loops({"abc", "cb"}, {a, b}, "ab", sizes));
  expect_array(einsum("...i,i...->i", {make(a), make(b)}),
               einsum_by_loops({"abc", "cb"}, {a, b}, "c", sizes));
  expect_shape(einsum("bZa", {make(a)}), {1, 4, 2});
  expect_array(einsum("adc,cb,cb->a", {make(a), make(b), make(b)}, {2, 1, 0, 1}),
               einsum_by_loops({"adc", "cb", "cb"}, {a, b, b}, "a", sizes));
  expect_array(tensordot(make(a), make(b), 1), einsum_by_loops({"adc", "cb"}, {a, b}, "adb", sizes));
  expect_array(tensordot(make(b), make(a), {0}, {-1}), einsum_by_loops({"cb", "adc"}, {b, a}, "bad", sizes));
  expect_gradient(
      [](const Tensors& x) { return einsum("iij,jk,l->ki", x); },
      {random.dense({2, 2, 3}, float64), random.dense({3, 2}, float64), random.dense({2}, float64)});
}

TEST_CASE("einsum multiplies transposed batches in one launch, without copying them") {
  const Tensor heads = ones({2, 5, 3, 4}, {.dtype = int64});
  CHECK(count_launches([&] { einsum("bqhd,bkhd->bhqk", {heads, heads}); }) == 1);
}

TEST_CASE("einsum and tensordot say what is wrong with their arguments") {
  const Tensor a = ones({2, 3});
  CHECK_ERROR(einsum("ij,jk", {a}), "einsum", "2 operands");
  CHECK_ERROR(einsum("ijk", {a}), "einsum", "'ijk'", "[2, 3]");
  CHECK_ERROR(einsum("i1", {a}), "einsum", "letters");
  CHECK_ERROR(einsum("...i...", {a}), "einsum", "one '...'");
  CHECK_ERROR(einsum("ii", {a}), "einsum", "subscript i", "repeated");
  CHECK_ERROR(einsum("ij,jk", {a, a}), "einsum", "subscript j", "size 2", "size 3");
  CHECK_ERROR(einsum("ij->k", {a}), "einsum", "subscript k");
  CHECK_ERROR(einsum("ij->ii", {a}), "einsum", "more than once");
  CHECK_ERROR(einsum("ij,ij", {a, a}, {0, 2}), "einsum", "path");
  CHECK_ERROR(tensordot(a, a, 1), "tensordot", "[2, 3]");
  CHECK_ERROR(tensordot(a, a, 3), "tensordot", "3 dimensions");
}

TEST_CASE("baddbmm, addmv and bilinear add what broadcasts, and never read what beta drops") {
  const TensorOptions doubles{.dtype = float64};
  const Tensor matrices = tensor({{{1, 2}, {3, 4}}, {{0, 1}, {1, 0}}}, doubles);
  const Tensor vector = tensor({10, 20}, doubles);
  expect_values(baddbmm(vector.view({2, 1}), matrices, matrices),
                {{{17, 20}, {35, 42}}, {{11, 10}, {20, 21}}});
  expect_values(baddbmm(vector.view({2, 1, 1}), matrices, matrices, {.beta = 2, .alpha = -1}),
                {{{13, 10}, {5, -2}}, {{39, 40}, {40, 39}}});
  expect_values(baddbmm(full({2, 2, 2}, not_a_number, doubles), matrices, matrices, {.beta = 0})[0],
                {{7, 10}, {15, 22}});
  expect_values(mv(matrices[0], vector), {50, 110});
  expect_values(addmv_(vector.clone(), matrices[0], vector, {.beta = 2}), {70, 150});
  expect_values(bilinear(vector, vector, matrices, vector), {2710, 420});
  CHECK_ERROR(baddbmm_(vector, matrices, matrices), "baddbmm_", "[2, 2, 2]", "use baddbmm ");
  CHECK_ERROR(mv(matrices, vector), "mv", "[2, 2, 2]");
  for (const int beta : {0, 2}) {
    expect_gradient([&](const Tensors& x) { return baddbmm(x[0], x[1], x[2], {.beta = beta, .alpha = 3}); },
                    {vector.view({2, 1, 1}), matrices, matrices});
  }
}

TEST_CASE("half-precision products in several steps round only their result") {
  // 300 * 300 is beyond float16.
  const TensorOptions halves{.dtype = float16};
  const Tensor large = full({2, 2}, 300, halves);
  const Tensor small = full({2, 2}, 1.0 / 64, halves);
  expect_values(einsum("ij,jk,kl->il", {large, large, small})[0], {5624, 5624}, exact);
  const Tensor batch = full({2, 2, 1}, 300, halves);
  expect_values(baddbmm(full({2, 1, 1}, -60000, halves), batch, batch.mT())[0][0], {30000, 30000}, exact);
  expect_values(linear(batch[0], batch[0], full({2, 2}, -60000, halves))[0], {30000, 30000}, exact);

  // The two matrices of the batch give the shared one gradients of 180000 and -179400.
  const Tensor shared = ones({1, 2, 1}, {.dtype = float16, .requires_grad = true});
  const Tensor grad = tensor({300, -299}, halves).view({2, 1, 1}).expand({2, 2, 2});
  shared.matmul(batch.mT()).backward(grad);
  expect_values(shared.grad().flatten(), {600, 600}, exact);
}

}  // namespace kiln::test
