// What the row kernels ask of a GPU.

#include "cuda/traffic.h"

namespace kiln::test {
namespace {

struct RowCase {
  const char* name;
  std::function<Tensor(const Tensor& x, const Tensor& weight, const Tensor& target)> run;
  /// How many tensors like the input each direction reads. The simulator has no cache, so a weight counts in
  /// every row.
  int forward_reads;
  int backward_reads;
};

const RowCase row_cases[] = {
    {"softmax", [](auto& x, auto&, auto&) { return x.softmax(1); }, 1, 2},
    {"log_softmax", [](auto& x, auto&, auto&) { return x.log_softmax(1); }, 1, 2},
    {"layer_norm", [](auto& x, auto& weight, auto&) { return layer_norm(x, x.size(1), weight, weight); }, 3,
     4},
    {"rms_norm", [](auto& x, auto& weight, auto&) { return rms_norm(x, x.size(1), weight); }, 2, 4},
    {"cross_entropy", [](auto& x, auto&, auto& target) { return cross_entropy(x, target); }, 1, 1},
};

/// Forward and backward.
std::pair<Traffic, Traffic> traffic_of(const RowCase& each, const Dims& shape, DType dtype) {
  const Tensor x = ones(shape, {.dtype = dtype}).requires_grad_();
  const Tensor weight = ones({shape[1]}, {.dtype = dtype});
  const Tensor target = zeros({shape[0]}, {.dtype = int64});
  Tensor y;
  const Traffic forward([&] { y = each.run(x, weight, target); });
  const Tensor grad = ones_like(y);
  return {forward, Traffic([&] { y.backward(grad); })};
}

TEST_CASE("a row of up to 4,096 elements is read once") {
  SKIP_UNLESS(on_simulator(), "needs the simulated GPU");
  for (const RowCase& each : row_cases) {
    for (const Dims& shape : {Dims{1024, 64}, Dims{48, 4096}}) {
      INFO(std::string(each.name), shape);
      const auto [forward, backward] = traffic_of(each, shape, float32);
      const auto bytes = static_cast<double>(4 * count_of(shape));
      CHECK(forward.read <= (each.forward_reads + 0.25) * bytes);
      CHECK(backward.read <= (each.backward_reads + 0.4) * bytes);
      CHECK(forward.written <= 1.05 * bytes);
      CHECK(backward.written <= 1.4 * bytes);
    }
  }
  const Tensor logits = ones({4, 20000});
  const Tensor target = zeros({4}, {.dtype = int64});
  const Traffic loss([&] { cross_entropy(logits, target); });
  CHECK(loss.read + loss.written <= 1.05 * bytes_of(logits));
}

TEST_CASE("row kernels need at most 64 registers, and do not spill") {
  SKIP_UNLESS(on_simulator(), "needs the simulated GPU");
  for (const RowCase& each : row_cases) {
    for (const DType dtype : {float32, bfloat16}) {
      INFO(std::string(each.name), std::string(to_string(dtype)));
      // This shape takes blocks of 1,024 threads, which the driver refuses if the cubin has more registers.
      const auto [forward, backward] = traffic_of(each, {2, 16384}, dtype);
      CHECK(forward.launches_with_stack == 0);
      CHECK(backward.launches_with_stack == 0);
    }
  }
}

TEST_CASE("blocks share a long row, and softmax reads it twice") {
  SKIP_UNLESS(on_simulator(), "needs the simulated GPU");
  const Tensor x = ones({1, 40000});
  const Traffic traffic([&] { x.softmax(1); });
  CHECK(traffic.launches == 2);
  CHECK(traffic.read <= 2.05 * bytes_of(x));
}

}  // namespace
}  // namespace kiln::test
