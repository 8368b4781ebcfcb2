// What a transformer's layer costs on a GPU, in kernels, copies and library calls. The layers are written as
// transformers writes them.

#include <kiln/graph.h>

#include "support/schedule.h"
#include "support/testing.h"

namespace kiln::test {
namespace {

using nn::functional::linear;
using nn::functional::scaled_dot_product_attention;

constexpr std::int64_t model_width = 64;
constexpr std::int64_t head_width = 16;

Tensor small_weight(std::int64_t rows) { return randn({rows, model_width}) / 8; }
Tensor split_heads(const Tensor& x) { return x.unflatten(-1, {-1, head_width}).transpose(1, 2); }
Tensor merge_heads(const Tensor& x) { return x.transpose(1, 2).contiguous().flatten(2); }

struct BertLayer {
  Tensor operator()(const Tensor& input, const Tensor& mask) const {
    const auto dense = [&](const Tensor& x, int i) { return linear(x, weights[i], biases[i]); };
    const auto norm = [&](const Tensor& x) {
      return nn::functional::layer_norm(x, model_width, biases[6], biases[7]);
    };
    const Tensor q = split_heads(dense(input, 0));
    const Tensor k = split_heads(dense(input, 1));
    const Tensor v = split_heads(dense(input, 2));
    const Tensor mixed = merge_heads(scaled_dot_product_attention(q, k, v, {.attn_mask = mask}));
    const Tensor x = norm(dense(mixed, 3) + input);
    return norm(dense(nn::functional::gelu(dense(x, 4)), 5) + x);
  }

  Tensor weights = small_weight(6 * model_width).view({6, model_width, model_width});
  Tensor biases = randn({8, model_width});
};

struct LlamaLayer {
  explicit LlamaLayer(std::int64_t cache_length)
      : keys(randn({1, 2, cache_length, head_width})), values(randn_like(keys)) {}

  static Tensor norm(const Tensor& x, const Tensor& weight) {
    return weight * (x * (x.pow(2).mean(-1, true) + 1e-6).rsqrt());
  }

  static Tensor rotated(const Tensor& x, const Tensor& cos, const Tensor& sin) {
    const Tensor straight = x * cos;
    const std::vector<Tensor> halves = x.chunk(2, -1);
    return straight + cat({-halves[1], halves[0]}, -1) * sin;
  }

  static Tensor repeated(const Tensor& cache) {
    return cache.unsqueeze(2).expand({-1, -1, 2, -1, -1}).flatten(1, 2);
  }

  Tensor operator()(const Tensor& input, const Tensor& cos, const Tensor& sin, const Tensor& mask) const {
    Tensor x = norm(input, norms[0]);
    Tensor q = split_heads(linear(x, square[0]));
    Tensor k = split_heads(linear(x, narrow[0]));
    const Tensor v = split_heads(linear(x, narrow[1]));
    q = rotated(q, cos, sin);
    k = rotated(k, cos, sin);
    const Tensor place = arange(1) + filled;
    filled.add_(1);
    keys.index_copy_(2, place, k);
    values.index_copy_(2, place, v);
    const Tensor mixed =
        scaled_dot_product_attention(q, repeated(keys), repeated(values), {.attn_mask = mask});
    const Tensor attended = input + linear(merge_heads(mixed), square[1]);
    x = norm(attended, norms[1]);
    const Tensor gate = nn::functional::silu(linear(x, square[2]));
    return attended + linear(gate * linear(x, square[3]), square[4]);
  }

  Tensor square = small_weight(5 * model_width).view({5, model_width, model_width});
  Tensor narrow = small_weight(model_width).view({2, model_width / 2, model_width});
  Tensor norms = randn({2, model_width});
  Tensor keys;
  Tensor values;
  Tensor filled = zeros({}, {.dtype = int64});
};

/// Also compares a replay with an eager run.
std::int64_t launches_of_step(const std::function<Tensor()>& step, std::string_view chosen = "1") {
  const WithPasses passes(chosen);
  Tensor result;
  const Graph graph([&] { result = step(); });
  graph.replay();
  expect_close(result, step(), Tolerance{1e-4, 1e-4});
  return graph.size();
}

TEST_CASE("a layer of BERT is at most 10 launches") {
  manual_seed(1);
  const Tensor input = randn({2, 5, model_width});
  const Tensor mask = rand({2, 1, 5, 5}) > 0.3;
  const auto launches = [&](std::size_t count) {
    const std::vector<BertLayer> layers(count);
    return launches_of_step([&] {
      Tensor x = input;
      for (const BertLayer& layer : layers) x = layer(x, mask);
      return x;
    });
  };
  CHECK(launches(2) - launches(1) <= 10);
}

TEST_CASE("a layer of Llama decodes in at most 16 launches") {
  SKIP_UNLESS(on_cuda(), "needs a GPU");
  manual_seed(2);
  const Tensor input = randn({1, 1, model_width});
  const Tensor angles = randn({1, 1, 1, head_width});
  const Tensor position = full({1}, 7, {.dtype = int64});
  const auto launches = [&](std::size_t count, std::int64_t cache_length) {
    std::vector<LlamaLayer> layers;
    while (layers.size() < count) layers.emplace_back(cache_length);
    return launches_of_step([&] {
      for (const LlamaLayer& layer : layers) layer.filled.copy_(position[0]);
      const Tensor mask = arange(cache_length) <= position;
      const Tensor cos = angles.cos();
      const Tensor sin = angles.sin();
      Tensor x = input;
      for (const LlamaLayer& layer : layers) x = layer(x, cos, sin, mask);
      return LlamaLayer::norm(x, layers[0].norms[0]);
    });
  };
  // Attention splits a long cache among blocks, and joins their sums in a second launch.
  CHECK(launches(3, 512) - launches(2, 512) <= 16);
  // These layers are far from the steps that set their counters.
  CHECK(launches(8, 12) - launches(2, 12) <= 6 * 16);
}

TEST_CASE("a GPU makes one launch of neighbouring copies that do not depend on each other") {
  SKIP_UNLESS(on_cuda(), "needs a GPU");
  manual_seed(3);
  const Tensor a = randn({3, 4});
  const Tensor b = randn({4, 3});
  CHECK(launches_of_step([&] { return cat({a, b.t(), a[0].expand({3, 4})}, 1); }) == 1);
  Tensor rows = zeros({3, 4});
  const auto chained = [&] {
    rows[0].copy_(a[0]);
    rows[1].copy_(rows[0]);
    rows[0].copy_(a[2]);
    return rows;
  };
  CHECK(launches_of_step(chained, "0,+launches") == 3);
}

}  // namespace
}  // namespace kiln::test
