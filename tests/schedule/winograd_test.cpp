#include "schedule/trial.h"

namespace kiln::test {
namespace {

Trial convolution_by(std::int64_t size, std::int64_t stride) {
  return {{{1, 64, 16, 16}, {64, 64, size, size}}, [stride](const Tensors& x) {
            return Tensors{conv2d(x[0], x[1], {}, {.stride = stride, .padding = 1})};
          }};
}

TEST_CASE("winograd: a wide 3x3 convolution takes the transform, which rounds differently") {
  SKIP_UNLESS(!on_cuda(), "cuDNN chooses for itself");
  const Trial trial = convolution_by(3, 1);
  trial.expect_changed_by("winograd", last_bits);
  CHECK(!trial.run("0,+winograd", 0).problem.empty());
}

TEST_CASE("winograd: other sizes and strides are left alone") {
  SKIP_UNLESS(!on_cuda(), "cuDNN chooses for itself");
  convolution_by(3, 2).expect_left_by("winograd");
  convolution_by(2, 1).expect_left_by("winograd");
}

}  // namespace
}  // namespace kiln::test
