// The expected texts are what PyTorch prints.

#include <locale>
#include <sstream>

#include "support/testing.h"

namespace kiln::test {
namespace {

void expect_text(const Tensor& x, const std::string& expected, Where where = Where()) {
  const std::string text = to_string(x);
  report(text == expected ? "" : "printed\n" + text + "\nexpected\n" + expected, where);
}

/// Makes the CPU the default device, whose tensors print no note about it.
struct OnCpu {
  OnCpu() { set_default_device(Device()); }
  ~OnCpu() { set_default_device(previous); }

  Device previous = default_device();
};

TEST_CASE_FIXTURE(OnCpu, "floats print as whole numbers, with four decimals or in scientific notation") {
  expect_text(tensor({1.0, -20.0, 0.0}), "tensor([  1., -20.,   0.])");
  expect_text(tensor({0.5, -12.25}), "tensor([  0.5000, -12.2500])");
  expect_text(tensor({1.0, 1001.0}), "tensor([1.0000e+00, 1.0010e+03])");
  expect_text(tensor({1e-5, 0.0, -2e-5}), "tensor([ 1.0000e-05,  0.0000e+00, -2.0000e-05])");
  expect_text(tensor(2e8), "tensor(2.0000e+08)");
  expect_text(tensor({0.0, -0.0}), "tensor([0., -0.])");
  expect_text(tensor({10.5, not_a_number, -inf}), "tensor([10.5000,     nan,    -inf])");
  expect_text(tensor({1.0, inf}), "tensor([1., inf])");
}

TEST_CASE_FIXTURE(OnCpu, "integers and bools are padded to one width") {
  expect_text(tensor({{1, -20}, {300, 4}}),
              "tensor([[  1, -20],\n"
              "        [300,   4]])");
  expect_text(tensor({true, false}), "tensor([ True, False])");
  expect_text(tensor(9007199254740993), "tensor(9007199254740993)");
  expect_text(arange(8).view({2, 2, 2}),
              "tensor([[[0, 1],\n"
              "         [2, 3]],\n"
              "\n"
              "        [[4, 5],\n"
              "         [6, 7]]])");
}

TEST_CASE_FIXTURE(OnCpu, "printing adds what the elements do not show") {
  expect_text(tensor({1.5}, {.dtype = bfloat16}), "tensor([1.5000], dtype=torch.bfloat16)");
  expect_text(tensor(3, {.dtype = uint8}), "tensor(3, dtype=torch.uint8)");
  expect_text(empty({0}), "tensor([])");
  expect_text(empty({0, 3}, {.dtype = int64}), "tensor([], size=(0, 3), dtype=torch.int64)");
  expect_text(ones({2}, {.requires_grad = true}), "tensor([1., 1.], requires_grad=True)");
  expect_text(ones({2}, {.requires_grad = true}).neg(), "tensor([-1., -1.], grad_fn=<NegBackward0>)");
}

TEST_CASE_FIXTURE(OnCpu, "long lines wrap, and so do the notes after them") {
  expect_text(arange(25),
              "tensor([ 0,  1,  2,  3,  4,  5,  6,  7,  8,  9, 10, 11, 12, 13, 14, 15, 16, 17,\n"
              "        18, 19, 20, 21, 22, 23, 24])");
  expect_text(ones({13}, {.dtype = float64}),
              "tensor([1., 1., 1., 1., 1., 1., 1., 1., 1., 1., 1., 1., 1.],\n"
              "       dtype=torch.float64)");
  expect_text(ones({12}, {.dtype = float64}),
              "tensor([1., 1., 1., 1., 1., 1., 1., 1., 1., 1., 1., 1.], dtype=torch.float64)");
  expect_text(ones({2, 18}, {.dtype = float64, .requires_grad = true}),
              "tensor([[1., 1., 1., 1., 1., 1., 1., 1., 1., 1., 1., 1., 1., 1., 1., 1., 1., 1.],\n"
              "        [1., 1., 1., 1., 1., 1., 1., 1., 1., 1., 1., 1., 1., 1., 1., 1., 1., 1.]],\n"
              "       dtype=torch.float64, requires_grad=True)");
}

TEST_CASE_FIXTURE(OnCpu, "a large tensor shows only its ends, which alone decide the width") {
  expect_text(arange(1001), "tensor([   0,    1,    2,  ...,  998,  999, 1000])");
  expect_text(arange(1200).view({40, 30}).t(),
              "tensor([[   0,   30,   60,  ..., 1110, 1140, 1170],\n"
              "        [   1,   31,   61,  ..., 1111, 1141, 1171],\n"
              "        [   2,   32,   62,  ..., 1112, 1142, 1172],\n"
              "        ...,\n"
              "        [  27,   57,   87,  ..., 1137, 1167, 1197],\n"
              "        [  28,   58,   88,  ..., 1138, 1168, 1198],\n"
              "        [  29,   59,   89,  ..., 1139, 1169, 1199]])");
  expect_text(arange(1200).view({2, 1, 600}),
              "tensor([[[   0,    1,    2,  ...,  597,  598,  599]],\n"
              "\n"
              "        [[ 600,  601,  602,  ..., 1197, 1198, 1199]]])");
  expect_text(arange(1400).view({700, 1, 2}),
              "tensor([[[   0,    1]],\n"
              "\n"
              "        [[   2,    3]],\n"
              "\n"
              "        [[   4,    5]],\n"
              "\n"
              "        ...,\n"
              "\n"
              "        [[1394, 1395]],\n"
              "\n"
              "        [[1396, 1397]],\n"
              "\n"
              "        [[1398, 1399]]])");
  expect_text(ones({1}).expand({std::int64_t{1} << 40}), "tensor([1., 1., 1.,  ..., 1., 1., 1.])");
}

TEST_CASE("a stream gets the same text whatever its locale and flags, with the device if it is a GPU") {
  struct DecimalComma : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
  };
  std::ostringstream out;
  out.imbue(std::locale(out.getloc(), new DecimalComma));
  out << std::scientific << tensor({1.5}) << ' ' << Tensor();
  CHECK(out.str() == (on_cuda() ? "tensor([1.5000], device='cuda:0') None" : "tensor([1.5000]) None"));
}

}  // namespace
}  // namespace kiln::test
