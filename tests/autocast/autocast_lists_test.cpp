// Which dtype each operation gives under autocast. The expected ones are PyTorch 2.13's.

#include <limits>

#include "support/testing.h"

namespace kiln::test {
namespace {

namespace F = nn::functional;

/// A capture that is abandoned compiles nothing.
DType dtype_made_by(const std::function<Tensor()>& work) {
  try {
    const Graph graph([&] { throw work().dtype(); });
  } catch (const DType dtype) {
    return dtype;
  }
  return bool_;
}

struct AutocastCase {
  const char* name;
  /// On the CPU and on a GPU: `h` for the guard's dtype, `f` for float32.
  const char* expected;
  std::function<Tensor()> work;
};

TEST_CASE("autocast gives each operation the dtype that PyTorch's lists for the device give it") {
  for (const DType low : {bfloat16, float16}) {
    CAPTURE(low);
    const auto f = [](const Dims& shape = {3, 3}) { return empty(shape); };
    const auto h = [&](const Dims& shape = {3, 3}) { return empty(shape, {.dtype = low}); };
    const auto places = [](const Dims& shape = {3}) { return empty(shape, {.dtype = int64}); };
    const auto weights = [&](std::int64_t gates) { return std::vector{f({gates, 3}), f({gates, 3})}; };
    // clang-format off
    const AutocastCase cases[] = {
        {"matmul", "hh", [&] { return matmul(f(), h()); }},
        {"mm", "hh", [&] { return mm(f(), f()); }},
        {"bmm", "hh", [&] { return bmm(f({2, 3, 3}), f({2, 3, 3})); }},
        {"addmm", "hh", [&] { return addmm(f(), f(), f()); }},
        {"baddbmm", "hh", [&] { return baddbmm(f({2, 3, 3}), f({2, 3, 3}), f({2, 3, 3})); }},
        {"mv", "fh", [&] { return mv(f(), f(3)); }},
        {"addmv", "fh", [&] { return addmv(f(3), f(), f(3)); }},
        {"linear", "hh", [&] { return F::linear(f(), f(), f(3)); }},
        {"einsum with a product", "hh", [&] { return einsum("ij,jk", {f(), f()}); }},
        {"einsum without", "fh", [&] { return einsum("ij,ij->ij", {f(), f()}); }},
        {"tensordot", "hf", [&] { return tensordot(f(), f(), 1); }},
        {"bilinear", "ff", [&] { return F::bilinear(f(), f(), f({2, 3, 3})); }},
        {"conv1d", "hh", [&] { return F::conv1d(f(), f({2, 3, 1}), f(2)); }},
        {"conv_transpose2d", "hh", [&] { return F::conv_transpose2d(f({1, 3, 2, 2}), f({3, 1, 1, 1})); }},
        {"prelu", "hh", [&] { return F::prelu(f(), f(3)); }},
        {"attention", "hh", [&] { return F::scaled_dot_product_attention(f(), f(), h()); }},
        {"lstm", "hh", [&] { return lstm(f({2, 1, 3}), {f({1, 1, 3}), f({1, 1, 3})}, weights(12), {.has_biases = false}).output; }},
        {"gru", "fh", [&] { return gru(h({2, 1, 3}), f({1, 1, 3}), weights(9), {.has_biases = false}).output; }},
        {"gru from a half state", "hh", [&] { return gru(h({2, 1, 3}), h({1, 1, 3}), weights(9), {.has_biases = false}).output; }},
        {"lstm_cell", "fh", [&] { return lstm_cell(h(), {f(), f()}, f({12, 3}), f({12, 3})).cell; }},
        {"rnn_tanh_cell", "hh", [&] { return rnn_tanh_cell(f(), f(), f(), f()); }},

        {"exp", "hf", [&] { return h().exp(); }},
        {"pow", "hf", [&] { return h().pow(2); }},
        {"square", "hf", [&] { return h().square(); }},
        {"softplus", "hf", [&] { return F::softplus(h()); }},
        {"softmax", "hf", [&] { return h().softmax(1); }},
        {"softmin", "hf", [&] { return F::softmin(h(), 1); }},
        {"sum", "hf", [&] { return h().sum(); }},
        {"cumsum", "hf", [&] { return h().cumsum(0); }},
        {"logsumexp", "hf", [&] { return h().logsumexp(0); }},
        {"norm", "hf", [&] { return h().norm(); }},
        {"matrix_norm", "hf", [&] { return linalg::matrix_norm(h(), 1); }},
        {"normalize", "hf", [&] { return F::normalize(h()); }},
        {"cosine_similarity", "hf", [&] { return F::cosine_similarity(h(), h()); }},
        {"layer_norm", "hf", [&] { return F::layer_norm(h(), 3, f(3), f(3)); }},
        {"rms_norm", "hf", [&] { return F::rms_norm(h(), 3, f(3)); }},
        {"group_norm", "hf", [&] { return F::group_norm(h({2, 2, 3}), 1, f(2), f(2)); }},
        {"interpolate", "hf", [&] { return F::interpolate(h({1, 1, 3}), {.size = 6}); }},
        {"prod", "ff", [&] { return h().prod(); }},
        {"cdist", "ff", [&] { return cdist(h(), f()); }},
        {"mse_loss", "ff", [&] { return F::mse_loss(h(), h()); }},
        {"nll_loss", "ff", [&] { return F::nll_loss(h(), places(), {.weight = f(3)}); }},
        {"cross_entropy", "ff", [&] { return F::cross_entropy(h(), places(), {.weight = h(3)}); }},
        {"logits' entropy", "ff", [&] { return F::binary_cross_entropy_with_logits(h(), h()); }},
        {"trace", "fh", [&] { return h().trace(); }},
        {"avg_pool3d", "fh", [&] { return F::avg_pool3d(h({1, 2, 2, 2}), 2); }},
        {"reflection", "fh", [&] { return F::pad(h(), {1, 1}, "reflect"); }},
        {"grid_sample", "ff", [&] { return F::grid_sample(h({1, 1, 2, 2}), f({1, 2, 2, 2})); }},
        {"cat", "ff", [&] { return cat({h(), f()}); }},

        {"mean", "hh", [&] { return h().mean(); }},
        {"sqrt", "hh", [&] { return h().sqrt(); }},
        {"batch_norm", "hh", [&] { return F::batch_norm(h(), f(3), f(3), f(3), f(3)); }},
        {"batch_norm and a residual", "ff", [&] { return F::batch_norm(h(), f(3), f(3), f(3), f(3), {.residual = f(), .relu = true}); }},
        {"weight_norm", "hh", [&] { return F::weight_norm(h(), h({3, 1}), 0); }},
        {"affine_grid", "ff", [&] { return F::affine_grid(f({1, 2, 3}), {1, 1, 2, 2}); }},
        {"addmm_", "ff", [&] { return f().addmm_(f(), f()); }},
        {"exp_", "hh", [&] { return h().exp_(); }},
        {"sum with a dtype", "hh", [&] { return h().sum({}, false, {.dtype = low}); }},
        {"softmin with a dtype", "hh", [&] { return F::softmin(f(), 1, low); }},
        {"mm with out_dtype", "ff", [&] { return table::call("mm", {{"input", h()}, {"mat2", h()}, {"out_dtype", float32}}).tensor(); }},
    };
    // clang-format on
    const AutocastGuard autocast(low);
    for (const AutocastCase& each : cases) {
      CAPTURE(std::string(each.name));
      CHECK(dtype_made_by(each.work) == (each.expected[on_cuda() ? 1 : 0] == 'h' ? low : float32));
    }
    const Tensor wide = empty({3, 3}, {.dtype = float64});
    CHECK(dtype_made_by([&] { return mm(wide, wide).exp(); }) == float64);
    CHECK(dtype_made_by([&] { return mm(places({3, 3}), places({3, 3})).sum(); }) == int64);
    if (on_cuda()) {
      CHECK(dtype_made_by([&] { return dot(h(3), f(3)); }) == float32);
      CHECK(dtype_made_by([&] { return h().scatter_add(0, places({3, 3}), f()); }) == float32);
      CHECK_ERROR(F::binary_cross_entropy(f(), f()), "autocast", "binary_cross_entropy_with_logits");
    } else {
      CHECK(dtype_made_by([&] { return h().index_copy(0, places(), f()); }) == float32);
      CHECK(dtype_made_by([&] { return F::binary_cross_entropy(h(), f()); }) == float32);
    }
  }
}

TEST_CASE("autocast narrows no attention mask, so a row of float32's lowest value is still averaged") {
  constexpr double lowest = std::numeric_limits<float>::lowest();
  const Tensor mask = tensor({{0.0, lowest}, {lowest, lowest}});
  const Tensor values = tensor({{1.0, 2.0}, {3.0, 6.0}});
  const AutocastGuard autocast(bfloat16);
  const Tensor result =
      F::scaled_dot_product_attention(zeros({2, 2}), zeros({2, 2}), values, {.attn_mask = mask});
  expect_dtype(result, bfloat16);
  expect_values(result, {{1, 2}, {2, 4}});
}

TEST_CASE("a fused function under autocast gives what its lambda does") {
  const auto lambda = [](auto x, auto k) { return std::tuple(exp(x * k), x.sum(), x + 1); };
  const auto fused = fuse(lambda);
  const Tensor x = tensor({1.0, 6.0}).to(float16).requires_grad_();
  const DType listed = on_cuda() ? float32 : float16;
  {
    const AutocastGuard autocast(float16);
    const auto [power, total, next] = fused(x, 2);
    // exp(12) is beyond float16.
    expect_values(power, {7.389056, on_cuda() ? 162754.79 : inf}, Tolerance{1e-3, 0});
    expect_dtype(power, listed);
    expect_dtype(total, listed);
    expect_dtype(next, float16);
    expect_close(power, std::get<0>(lambda(x, 2)));
    total.backward();
    expect_values(x.grad(), {1, 1});
  }
  CHECK(dtype_made_by([&] { return fused(x, 2)[0]; }) == float16);
}

}  // namespace
}  // namespace kiln::test
