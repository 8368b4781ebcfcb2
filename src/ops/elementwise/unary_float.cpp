// The unary operations whose result is always a float.

#include <numbers>

#include "jit/special.h"
#include "kiln/elementwise.h"
#include "ops/elementwise/elementwise.h"

namespace kiln {
namespace ops {
namespace {

constinit const Elementwise sqrt_op{
    .name = "sqrt",
    .promotion = Promotion::to_float,
    .formula = [](X x) { return sqrt(x); },
    .derivative = [](X grad, X /*x*/, X y) { return grad / (2 * y); },
};

constinit const Elementwise rsqrt_op{
    .name = "rsqrt",
    .promotion = Promotion::to_float,
    .formula = [](X x) { return rsqrt(x); },
    .derivative = [](X grad, X /*x*/, X y) { return -0.5 * grad * y * y * y; },
};

constinit const Elementwise reciprocal_op{
    .name = "reciprocal",
    .promotion = Promotion::to_float,
    .formula = [](X x) { return 1 / x; },
    .derivative = [](X grad, X /*x*/, X y) { return -grad * y * y; },
};

constinit const Elementwise exp_op{
    .name = "exp",
    .promotion = Promotion::to_float,
    .formula = [](X x) { return exp(x); },
    .derivative = [](X grad, X /*x*/, X y) { return grad * y; },
};

constinit const Elementwise exp2_op{
    .name = "exp2",
    .promotion = Promotion::to_float,
    .formula = [](X x) { return exp2(x); },
    .derivative = [](X grad, X /*x*/, X y) { return grad * y * std::numbers::ln2; },
};

constinit const Elementwise expm1_op{
    .name = "expm1",
    .promotion = Promotion::to_float,
    .formula = [](X x) { return expm1(x); },
    .derivative = [](X grad, X /*x*/, X y) { return grad * (y + 1); },
};

constinit const Elementwise log_op{
    .name = "log",
    .promotion = Promotion::to_float,
    .formula = [](X x) { return log(x); },
    .derivative = [](X grad, X x, X /*y*/) { return grad / x; },
};

constinit const Elementwise log2_op{
    .name = "log2",
    .promotion = Promotion::to_float,
    .formula = [](X x) { return log2(x); },
    .derivative = [](X grad, X x, X /*y*/) { return grad / (x * std::numbers::ln2); },
};

constinit const Elementwise log10_op{
    .name = "log10",
    .promotion = Promotion::to_float,
    .formula = [](X x) { return log10(x); },
    .derivative = [](X grad, X x, X /*y*/) { return grad * std::numbers::log10e / x; },
};

constinit const Elementwise log1p_op{
    .name = "log1p",
    .promotion = Promotion::to_float,
    .formula = [](X x) { return log1p(x); },
    .derivative = [](X grad, X x, X /*y*/) { return grad / (x + 1); },
};

constinit const Elementwise sin_op{
    .name = "sin",
    .promotion = Promotion::to_float,
    .formula = [](X x) { return sin(x); },
    .derivative = [](X grad, X x, X /*y*/) { return grad * cos(x); },
};

constinit const Elementwise cos_op{
    .name = "cos",
    .promotion = Promotion::to_float,
    .formula = [](X x) { return cos(x); },
    .derivative = [](X grad, X x, X /*y*/) { return grad * -sin(x); },
};

constinit const Elementwise tan_op{
    .name = "tan",
    .promotion = Promotion::to_float,
    .formula = [](X x) { return tan(x); },
    .derivative = [](X grad, X /*x*/, X y) { return grad * (1 + y * y); },
};

constinit const Elementwise asin_op{
    .name = "asin",
    .promotion = Promotion::to_float,
    .formula = [](X x) { return asin(x); },
    .derivative = [](X grad, X x, X /*y*/) { return grad * rsqrt((1 - x) * (1 + x)); },
};

constinit const Elementwise acos_op{
    .name = "acos",
    .promotion = Promotion::to_float,
    .formula = [](X x) { return acos(x); },
    .derivative = [](X grad, X x, X /*y*/) { return grad * -rsqrt((1 - x) * (1 + x)); },
};

constinit const Elementwise atan_op{
    .name = "atan",
    .promotion = Promotion::to_float,
    .formula = [](X x) { return atan(x); },
    .derivative = [](X grad, X x,
                     X /*y*/) { return where(abs(x) > 1, grad / (x + 1 / x) / x, grad / (x * x + 1)); },
};

constinit const Elementwise sinh_op{
    .name = "sinh",
    .promotion = Promotion::to_float,
    .formula = [](X x) { return sinh(x); },
    .derivative = [](X grad, X x, X /*y*/) { return grad * cosh(x); },
};

constinit const Elementwise cosh_op{
    .name = "cosh",
    .promotion = Promotion::to_float,
    .formula = [](X x) { return cosh(x); },
    .derivative = [](X grad, X x, X /*y*/) { return grad * sinh(x); },
};

constinit const Elementwise tanh_op{
    .name = "tanh",
    .promotion = Promotion::to_float,
    .formula = [](X x) { return tanh(x); },
    .derivative = [](X grad, X /*x*/, X y) { return grad * (1 - y * y); },
};

constinit const Elementwise acosh_op{
    .name = "acosh",
    .promotion = Promotion::to_float,
    .formula = [](X x) { return acosh(x); },
    .derivative = [](X grad, X x, X /*y*/) { return grad * rsqrt(abs(x) - 1) * rsqrt(abs(x) + 1); },
};

constinit const Elementwise asinh_op{
    .name = "asinh",
    .promotion = Promotion::to_float,
    .formula = [](X x) { return asinh(x); },
    .derivative = [](X grad, X x, X /*y*/) { return grad / hypot(x, constant(1, x.type())); },
};

constinit const Elementwise atanh_op{
    .name = "atanh",
    .promotion = Promotion::to_float,
    .formula = [](X x) { return atanh(x); },
    .derivative = [](X grad, X x, X /*y*/) { return grad / ((1 - x) * (1 + x)); },
};

constinit const Elementwise erf_op{
    .name = "erf",
    .promotion = Promotion::to_float,
    .formula = [](X x) { return erf(x); },
    .derivative = [](X grad, X x, X /*y*/) { return grad * (2 * std::numbers::inv_sqrtpi * exp(-(x * x))); },
};

constinit const Elementwise sigmoid_op{
    .name = "sigmoid",
    .promotion = Promotion::to_float,
    .formula = [](X x) { return logistic(x); },
    .derivative = [](X grad, X /*x*/, X y) { return grad * (1 - y) * y; },
};

constinit const Elementwise deg2rad_op{
    .name = "deg2rad",
    .promotion = Promotion::to_float,
    .formula = [](X x) { return x * (std::numbers::pi / 180); },
    .derivative = [](X grad, X /*x*/, X /*y*/) { return grad * (std::numbers::pi / 180); },
};

constinit const Elementwise rad2deg_op{
    .name = "rad2deg",
    .promotion = Promotion::to_float,
    .formula = [](X x) { return x * (180 / std::numbers::pi); },
    .derivative = [](X grad, X /*x*/, X /*y*/) { return grad * (180 / std::numbers::pi); },
};

}  // namespace
}  // namespace ops

KILN_UNARY(sqrt)
KILN_UNARY(rsqrt)
KILN_UNARY(reciprocal)
KILN_UNARY(exp)
KILN_UNARY(exp2)
KILN_UNARY(expm1)
KILN_UNARY(log)
KILN_UNARY(log2)
KILN_UNARY(log10)
KILN_UNARY(log1p)
KILN_UNARY(sin)
KILN_UNARY(cos)
KILN_UNARY(tan)
KILN_UNARY(asin)
KILN_UNARY(acos)
KILN_UNARY(atan)
KILN_UNARY(sinh)
KILN_UNARY(cosh)
KILN_UNARY(tanh)
KILN_UNARY(acosh)
KILN_UNARY(asinh)
KILN_UNARY(atanh)
KILN_UNARY(erf)
KILN_UNARY(sigmoid)
KILN_UNARY(deg2rad)
KILN_UNARY(rad2deg)

}  // namespace kiln
