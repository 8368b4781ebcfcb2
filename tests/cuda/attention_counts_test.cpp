// What makes attention fast on a GPU and can be counted without one.

#include <algorithm>
#include <string>

#include "cuda/traffic.h"

namespace kiln::test {
namespace {

std::vector<LaunchRecord> kernels_of(const std::function<void()>& work) {
  const LaunchTrace trace;
  work();
  return trace.records();
}

bool has(const std::string& text, const char* part) { return text.find(part) != std::string::npos; }

TEST_CASE("attention takes one launch forward and two backward, and writes no scores") {
  SKIP_UNLESS(on_simulator(), "needs the simulated GPU");
  for (const DType dtype : {float32, float16, bfloat16}) {
    const std::int64_t width = dtype == bfloat16 ? 128 : 64;
    INFO(to_string(dtype));
    Random random(1);
    const Tensor x = random.dense({1, 256, 2, width}, dtype).transpose(1, 2).requires_grad_();
    const Tensor key = random.dense({1, 1, 256, width}, dtype).requires_grad_();
    const Tensor value = random.dense({1, 1, 256, width}, dtype).requires_grad_();
    Tensor output;
    const auto forward = [&] {
      output = scaled_dot_product_attention(x, key, value, {.is_causal = true, .enable_gqa = true});
    };
    const auto backward = [&] { autograd::grad({output}, {x, key, value}, {output.detach()}, true); };
    for (const auto& work : std::initializer_list<std::function<void()>>{forward, backward}) {
      const LaunchRecord record = kernels_of(work).at(0);
      CHECK(has(record.recipe, "tensor cores") == (dtype != float32));
    }

    const Traffic there(forward);
    const Traffic back(backward);
    CHECK(there.atomics + back.atomics == 0);
    CHECK(there.launches == 1);
    CHECK(back.launches == 2);
    // The widest forward kernel's sums and scores fill three quarters of the registers, and a few words
    // spill.
    CHECK(there.launches_with_stack <= (width == 128 ? 1 : 0));
    CHECK(back.launches_with_stack == 0);
    // Besides the results, a few sectors for each row.
    CHECK(there.written <= bytes_of(x) + 512 * 64);
    CHECK(back.written <= bytes_of(x) + 2 * bytes_of(key) + 512 * 32);
    // Four tiles of 128 rows see 1 to 4 quarters of the keys.
    if (dtype != float32) CHECK(there.read == bytes_of(x) + 2.5 * 2 * bytes_of(key));
  }
}

TEST_CASE("decoding splits its keys over blocks, and reads the visible ones once for a group of heads") {
  SKIP_UNLESS(on_simulator(), "needs the simulated GPU");
  for (const DType dtype : {float32, float16}) {
    Random random(2);
    const Tensor query = random.dense({1, 3, 1, 64}, dtype);
    const Tensor cache = random.dense({1, 1, 2048, 64}, dtype);
    Array mask{{2048}, bool_, std::vector<Number>(2048)};
    std::fill_n(mask.values.begin(), 500, 1);
    const auto step = [&, seen = make(mask)] {
      scaled_dot_product_attention(query, cache, cache, {.attn_mask = seen, .enable_gqa = true});
    };
    step();
    const Traffic traffic(step);
    // The second launch joins the splits.
    CHECK(traffic.launches == 2);
    CHECK(traffic.read >= 2 * bytes_of(cache) * 500 / 2048);
    CHECK(traffic.read <= 1.2 * 2 * bytes_of(cache) * 512 / 2048);
  }
}

}  // namespace
}  // namespace kiln::test
