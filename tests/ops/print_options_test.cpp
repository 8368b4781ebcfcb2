// The expected texts are PyTorch's.

#include "support/testing.h"

namespace kiln::test {
namespace {

std::string printed_with(const PrintOptions& options, const NestedList& values) {
  set_printoptions(options);
  std::string text = to_string(tensor(values, {.device = Device()}));
  set_printoptions({.profile = "default"});
  return text;
}

TEST_CASE("print options set the digits, the notation, the abridging and the width") {
  CHECK(printed_with({.precision = 2}, {0.126, 10.0}) == "tensor([ 0.13, 10.00])");
  CHECK(printed_with({.sci_mode = false}, {1e-5, 1.0}) == "tensor([0.0000, 1.0000])");
  CHECK(printed_with({.precision = 1, .sci_mode = true}, {2.0, 0.0}) == "tensor([2.0e+00, 0.0e+00])");
  CHECK(printed_with({.sci_mode = true}, {0.0, 0.0}) == "tensor([0., 0.])");
  CHECK(printed_with({.threshold = 3, .edgeitems = 1}, {1, 2, 3, 4}) == "tensor([1,  ..., 4])");
  CHECK(printed_with({.threshold = 3, .edgeitems = 0}, {1, 2, 3, 4}) == "tensor([...], size=(4,))");
  CHECK(printed_with({.threshold = 0}, 7) == "tensor(7)");
  CHECK(printed_with({.linewidth = 14}, {1, 2, 3}) == "tensor([1, 2,\n        3])");
  CHECK(printed_with({.threshold = 4, .profile = "short"}, {0.5, 1.0, 2.0, 3.0, 4.0}) ==
        "tensor([0.50, 1.00,  ..., 3.00, 4.00])");
}

TEST_CASE("print options last, except sci_mode, and bad ones change nothing") {
  set_printoptions({.precision = 1, .sci_mode = true});
  CHECK_ERROR(set_printoptions({.precision = -1}), "set_printoptions", "precision");
  CHECK_ERROR((set_printoptions({.precision = 3, .edgeitems = -1})), "edgeitems");
  CHECK_ERROR(set_printoptions({.profile = "long"}), "'long'");
  CHECK(printed_with({}, {0.26}) == "tensor([0.3])");
}

}  // namespace
}  // namespace kiln::test
