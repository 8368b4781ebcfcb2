// CUDA's maths library is thousands of PTX instructions with known answers, which makes it a test of the
// interpreter.
#include <array>
#include <cmath>
#include <limits>
#include <random>

#include "simulator/selftest/harness.h"

namespace sim::test {
namespace {

using Exact = long double;

struct Formula {
  const char* source;
  Exact (*expected)(Exact, Exact);
  int ulps;  ///< what CUDA documents, or a little more
};

#define FORMULA(expression, ulps)                                           \
  Formula {                                                                 \
#expression, [](Exact x, [[maybe_unused]] Exact y) -> Exact {             \
      using namespace std;                                                    \
      return expression;                                                      \
    }, ulps \
  }

Exact rsqrt(Exact x) { return 1 / std::sqrt(x); }

const std::array formulas{
    FORMULA(x + y, 1),           FORMULA(x / y, 1),       FORMULA(fma(x, y, x), 1),    FORMULA(sqrt(x), 1),
    FORMULA(rsqrt(x), 2),        FORMULA(cbrt(x), 2),     FORMULA(hypot(x, y), 3),     FORMULA(exp(x), 2),
    FORMULA(exp2(x), 2),         FORMULA(expm1(x), 2),    FORMULA(log(x), 2),          FORMULA(log2(x), 2),
    FORMULA(log10(x), 2),        FORMULA(log1p(x), 2),    FORMULA(logb(x), 0),         FORMULA(pow(x, y), 4),
    FORMULA(sin(x), 2),          FORMULA(cos(x), 2),      FORMULA(tan(x), 4),          FORMULA(asin(x), 2),
    FORMULA(acos(x), 2),         FORMULA(atan(x), 2),     FORMULA(atan2(x, y), 3),     FORMULA(sinh(x), 3),
    FORMULA(cosh(x), 2),         FORMULA(tanh(x), 2),     FORMULA(asinh(x), 3),        FORMULA(acosh(x), 4),
    FORMULA(atanh(x), 3),        FORMULA(erf(x), 2),      FORMULA(erfc(x), 5),         FORMULA(tgamma(x), 10),
    FORMULA(lgamma(fabs(x)), 6), FORMULA(fmod(x, y), 0),  FORMULA(remainder(x, y), 0), FORMULA(fdim(x, y), 1),
    FORMULA(fmin(x, y), 0),      FORMULA(fmax(x, y), 0),  FORMULA(copysign(x, y), 0),  FORMULA(floor(x), 0),
    FORMULA(ceil(x), 0),         FORMULA(trunc(x), 0),    FORMULA(round(x), 0),        FORMULA(rint(x), 0),
    FORMULA(ldexp(x, -7), 1),    FORMULA(isfinite(x), 0), FORMULA(isnan(x), 0),        FORMULA(x <= y, 0),
    FORMULA(!(x > y), 0),        FORMULA(x != y, 0),
};

/// Every pair of special values, then random ones of ordinary and of extreme size.
template <class T>
std::array<std::vector<T>, 2> inputs() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> special{Limits::quiet_NaN()};
  for (const T value :
       {T{0}, T{0.5}, T{1}, T{2.5}, T{3}, Limits::denorm_min(), Limits::max() / 2, Limits::infinity()}) {
    special.insert(special.end(), {value, -value});
  }
  std::array<std::vector<T>, 2> pairs;
  for (const T x : special) {
    pairs[0].insert(pairs[0].end(), special.size(), x);
    pairs[1].insert(pairs[1].end(), special.begin(), special.end());
  }
  std::mt19937 random(1);
  for (auto& values : pairs) {
    while (values.size() < 1024) {
      const int range = values.size() % 4 == 0 ? Limits::max_exponent - 1 : 5;
      const int exponent = std::uniform_int_distribution(-range, range)(random);
      values.push_back(std::ldexp(std::uniform_real_distribution<T>(-1, 1)(random), exponent));
    }
  }
  return pairs;
}

template <class T>
bool is_within(T actual, Exact exact, int ulps) {
  using Limits = std::numeric_limits<T>;
  const auto expected = static_cast<T>(exact);
  if (!std::isfinite(expected)) return actual == expected || (std::isnan(actual) && std::isnan(expected));
  const Exact ulp = std::max(std::abs(expected) * Limits::epsilon(), Limits::denorm_min());
  return std::abs(actual - exact) <= ulps * ulp;
}

}  // namespace

TEST_CASE_TEMPLATE("CUDA's maths functions agree with the host's", T, float, double) {
  const Gpu gpu;
  std::string source = std::string("using T = ") + (sizeof(T) == 4 ? "float" : "double") + R"(;
    KERNEL(T* out, const T* xs, const T* ys) {
      const int i = blockIdx.x * blockDim.x + threadIdx.x;
      const T x = xs[i], y = ys[i];
      out += i;)";
  for (const Formula& formula : formulas)
    source += std::string("*out = ") + formula.source + "; out += 1024;\n";
  const auto values = inputs<T>();
  const CUdeviceptr out = Gpu::allocate(formulas.size() * 1024 * sizeof(T));
  OK(Gpu::run(Gpu::kernel(source + "}"), {8, 128}, out, Gpu::upload(values[0]), Gpu::upload(values[1])));

  const std::vector<T> results = Gpu::download<T>(out, formulas.size() * 1024);
  for (size_t index = 0; index < results.size(); ++index) {
    const Formula& formula = formulas[index / 1024];
    const T x = values[0][index % 1024];
    const T y = values[1][index % 1024];
    const Exact expected = formula.expected(x, y);
    CHECK_MESSAGE(is_within(results[index], expected, formula.ulps), std::string(formula.source),
                  " at x = ", x, ", y = ", y, " is ", results[index], ", not ", expected);
  }
}

}  // namespace sim::test
