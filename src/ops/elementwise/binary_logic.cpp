// Comparisons, and the logical and bitwise operations.

#include "kiln/elementwise.h"
#include "ops/elementwise/elementwise.h"

namespace kiln {
namespace ops {
namespace {

constinit const Elementwise eq_op{
    .name = "eq",
    .promotion = Promotion::compare,
    .formula = [](X a, X b) { return a == b; },
};

constinit const Elementwise ne_op{
    .name = "ne",
    .promotion = Promotion::compare,
    .formula = [](X a, X b) { return a != b; },
};

constinit const Elementwise lt_op{
    .name = "lt",
    .promotion = Promotion::compare,
    .formula = [](X a, X b) { return a < b; },
};

constinit const Elementwise le_op{
    .name = "le",
    .promotion = Promotion::compare,
    .formula = [](X a, X b) { return a <= b; },
};

constinit const Elementwise gt_op{
    .name = "gt",
    .promotion = Promotion::compare,
    .formula = [](X a, X b) { return a > b; },
};

constinit const Elementwise ge_op{
    .name = "ge",
    .promotion = Promotion::compare,
    .formula = [](X a, X b) { return a >= b; },
};

constinit const Elementwise logical_and_op{
    .name = "logical_and",
    .promotion = Promotion::logical,
    .formula = [](X a, X b) { return a & b; },
};

constinit const Elementwise logical_or_op{
    .name = "logical_or",
    .promotion = Promotion::logical,
    .formula = [](X a, X b) { return a | b; },
};

constinit const Elementwise logical_xor_op{
    .name = "logical_xor",
    .promotion = Promotion::logical,
    .formula = [](X a, X b) { return a ^ b; },
};

constinit const Elementwise bitwise_and_op{
    .name = "bitwise_and",
    .accepts = Accepts::integers_and_bool,
    .formula = [](X a, X b) { return a & b; },
};

constinit const Elementwise bitwise_or_op{
    .name = "bitwise_or",
    .accepts = Accepts::integers_and_bool,
    .formula = [](X a, X b) { return a | b; },
};

constinit const Elementwise bitwise_xor_op{
    .name = "bitwise_xor",
    .accepts = Accepts::integers_and_bool,
    .formula = [](X a, X b) { return a ^ b; },
};

}  // namespace
}  // namespace ops

KILN_BINARY(eq)
KILN_BINARY(ne)
KILN_BINARY(lt)
KILN_BINARY(le)
KILN_BINARY(gt)
KILN_BINARY(ge)
KILN_BINARY(logical_and)
KILN_BINARY(logical_or)
KILN_BINARY(logical_xor)
KILN_BINARY(bitwise_and)
KILN_BINARY(bitwise_or)
KILN_BINARY(bitwise_xor)

}  // namespace kiln
