// The row kernels at the lengths where they change their way of working. The expected values come from
// elementwise operations and sums, in float64 on the CPU.

#include "support/testing.h"

namespace kiln::test {
namespace {

/// Less than a vector; tails; a part of a warp, whole warps and a whole block; too long for shared sums; too
/// long to hold, with a block for each row and with several.
const Dims row_lengths[] = {{70, 5}, {37, 24}, {19, 77}, {9, 768}, {2, 6400}, {2, 16392}, {1, 20001}};

Tensor precise(const Tensor& tensor) { return tensor.detach().to(Device(), float64); }

void expect_near(const Tensor& actual, const Tensor& expected, double absolute, Where where = Where()) {
  const double relative = actual.dtype() == float32 ? 1e-5 : 1e-2;
  expect_close(precise(actual), expected, Tolerance{relative, absolute}, where);
}

Tensor composed_log_softmax(const Tensor& x, int dim) { return x - x.exp().sum(dim, true).log(); }

TEST_CASE("layer_norm and rms_norm have the right gradients at every length") {
  Random random(1);
  for (const Dims& shape : row_lengths) {
    for (const bool is_centred : {true, false}) {
      INFO(shape, is_centred);
      const DType dtype = is_centred ? float32 : bfloat16;
      const Tensor x = random.dense(shape, dtype).requires_grad_();
      const Tensor weight = random.dense({shape[1]}, dtype).requires_grad_();
      const Tensor bias = random.dense({shape[1]}, dtype).requires_grad_();
      const Tensor grad = random.dense(shape, dtype);
      const Tensor y =
          is_centred ? layer_norm(x, shape[1], weight, bias) : rms_norm(x, shape[1], weight, 1e-5);
      y.backward(grad);

      const auto centred = [&](const Tensor& rows) { return is_centred ? rows - rows.mean(1, true) : rows; };
      const Tensor scale = (centred(precise(x)).square().mean(1, true) + 1e-5).rsqrt();
      const Tensor unit = centred(precise(x)) * scale;
      const Tensor weighted = precise(grad) * precise(weight);
      expect_near(y, unit * precise(weight) + precise(bias) * (is_centred ? 1 : 0), 1e-5);
      expect_near(x.grad(), scale * (centred(weighted) - unit * (weighted * unit).mean(1, true)), 1e-5);
      expect_near(weight.grad(), (precise(grad) * unit).sum(0), 1e-4);
      if (is_centred) expect_near(bias.grad(), precise(grad).sum(0), 1e-4);
    }
  }
}

TEST_CASE("softmax is right in long rows, also where whole stretches are masked") {
  Random random(2);
  for (const auto& [shape, dim] : {std::pair<Dims, int>{{2, 16392}, 1}, {{1, 20001}, 1}, {{9000, 2}, 0}}) {
    const Dims shown = shape;
    INFO(shown);
    const Tensor x = random.dense(shape);
    x.narrow(dim, 0, 8200).fill_(-inf);
    const Tensor grad = random.dense(shape);
    const Tensor y = x.requires_grad_().softmax(dim);
    y.backward(grad);
    const Tensor expected = composed_log_softmax(precise(x), dim).exp();
    expect_near(y, expected, 0);
    expect_near(x.grad(), expected * (precise(grad) - (precise(grad) * expected).sum(dim, true)), 1e-8);
    expect_near(x.detach().to(bfloat16).softmax(dim),
                composed_log_softmax(precise(x.detach().to(bfloat16)), dim).exp(), 0);
  }
  const Tensor rows = full({2, 17000}, -inf);
  rows[1].narrow(0, 9000, 2).copy_(tensor({not_a_number, 1.0}));
  expect_values(rows.softmax(1).isnan().all(), true);
}

TEST_CASE("softmax keeps results that are too small to be normal") {
  const Tensor x = arange(32).to(float32) * -3.5;
  expect_near(x.softmax(0), composed_log_softmax(precise(x), 0).exp(), 3e-45);
}

TEST_CASE("a row's results do not depend on its address") {
  const Tensor memory = Random(3).dense({1 + 3 * 768});
  const Tensor x = memory.narrow(0, 1, 3 * 768).view({3, 768});
  expect_equal(x.softmax(1), x.clone().softmax(1));
  expect_equal(layer_norm(x, 768), layer_norm(x.clone(), 768));
}

TEST_CASE("cross_entropy is right at every length, with and without a gradient") {
  Random random(4);
  std::vector<Dims> shapes(std::begin(row_lengths), std::end(row_lengths));
  shapes.push_back({3, 21, 40});
  for (const Dims& shape : shapes) {
    INFO(shape);
    Dims samples = shape;
    samples.erase(1);
    const Tensor x = random.dense(shape).requires_grad_();
    const Tensor weight = random.dense({shape[1]}, float32, {0.5, 2});
    const Tensor target = random.dense(samples, int64, {1, static_cast<double>(shape[1] - 1)});
    if (shape[0] > 1) target[0].zero_();
    const CrossEntropyOptions options{.weight = weight, .ignore_index = 0};
    const Tensor loss = cross_entropy(x, target, options);
    const Tensor untracked = cross_entropy(x.detach(), target, options);
    const Tensor logs = composed_log_softmax(precise(x), 1);
    x.detach().zero_();
    loss.backward();

    const Tensor classes = target.cpu().unsqueeze(1);
    const Tensor counts = precise(weight).take(classes) * classes.ne(0);
    const Tensor shares = counts / counts.sum();
    expect_near(loss, -(logs.gather(1, classes) * shares).sum(), 0);
    expect_close(untracked, loss.detach());
    expect_near(x.grad(), (logs.exp() * shares).scatter_add(1, classes, -shares), 1e-7);
  }
}

}  // namespace
}  // namespace kiln::test
