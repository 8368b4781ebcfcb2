// Sums, counts and the logical reductions.

#include <algorithm>

#include "core/capture.h"
#include "core/promotion.h"
#include "kiln/elementwise.h"
#include "kiln/reductions.h"
#include "ops/autocast/autocast.h"
#include "ops/elementwise/elementwise.h"
#include "ops/reductions/reduction.h"

namespace kiln {
namespace ops {
namespace {

using launch::RecipeBuilder;

Exprs multiply(const Exprs& a, const Exprs& b) { return {a[0] * b[0]}; }

void build_sum(RecipeBuilder& builder) {
  builder.result(builder.sum({converted_input(builder, builder.value(0))})[0]);
}
void build_mean(RecipeBuilder& builder) {
  builder.result(builder.sum({converted_input(builder, builder.value(0))})[0] / builder.value(1));
}
void build_count(RecipeBuilder& builder) {
  builder.result(builder.sum({cast(cast(builder.value(0), jit::Type::b8), jit::Type::i64)})[0]);
}
void build_any(RecipeBuilder& builder) {
  builder.result(builder.sum({cast(builder.value(0), jit::Type::b8)})[0]);
}
void build_all(RecipeBuilder& builder) {
  builder.result(builder.reduce({cast(builder.value(0), jit::Type::b8)}, {1}, multiply)[0]);
}

constexpr launch::Definition mean_definition = launch::define<build_mean>("mean");
constexpr launch::Definition count_definition = launch::define<build_count>("count_nonzero");
constexpr launch::Definition any_definition = launch::define<build_any>("any");
constexpr launch::Definition all_definition = launch::define<build_all>("all");

const launch::Registration sums_registration{&sum_definition, &mean_definition, &count_definition,
                                             &any_definition, &all_definition};

constinit const Elementwise isclose_op{
    .name = "allclose",
    .promotion = Promotion::compare,
    .coefficients = 3,
    .rounds_operands = false,
    .formula =
        [](X a, X b, X rtol, X atol, X equal_nan) {
          const Expr error = abs(a - b);
          const Expr is_near = (error <= atol + abs(rtol * b)) & (error < highest(a.type()));
          return (a == b) | is_near | ((equal_nan != 0) & is_nan(a) & is_nan(b));
        },
};

const Listing sums_listings{&isclose_op};

Tensor sum_over(OpName op, const Reduction& reduction, const Tensor& input, DType dtype) {
  Tensor result = reduction.run(sum_definition, input, dtype);
  if (tracks(input)) {
    record(op, {input}, {result}, {}, [reduction](const Backward& backward) -> Gradients {
      return {reduction.unsqueezed(backward.grad()).expand(reduction.shape())};
    });
  }
  return result;
}

Tensor logical(const launch::Definition& definition, const Tensor& input, const Dims* dims, bool keepdim) {
  const TensorImpl& self = impl(input, definition.name);
  const DimMask mask =
      dims == nullptr ? all_dims(self.rank()) : dim_mask(definition.name, *dims, self.rank());
  return Reduction(self.shape, mask, keepdim).run(definition, input, self.dtype == uint8 ? uint8 : bool_);
}

/// Large tensors that differ mostly do so everywhere, and a look at a corner costs little beside the whole.
bool starts_differently(const Tensor& a, const Tensor& b) {
  constexpr std::int64_t least_worth_it = 1 << 17;
  if (a.numel() < least_worth_it) return false;
  Dims corner = Dims::filled(a.shape().size(), 1);
  corner[corner.size() - 1] = std::min<std::int64_t>(a.size(-1), 64);
  const auto corner_of = [&](const Tensor& x) {
    return alias("equal", x, corner, x.stride(), impl(x).offset, x.dtype());
  };
  return !corner_of(a).eq(corner_of(b)).all().item<bool>();
}

}  // namespace

constinit const launch::Definition sum_definition = launch::define<build_sum>("sum");

}  // namespace ops

using ops::Backward;
using ops::Gradients;
using ops::Reduction;

Tensor Tensor::sum(const Dims& dim, bool keepdim, const DTypeOptions& options) const {
  const Reduction reduction("sum", *this, dim, keepdim);
  const ops::Autocast cast("sum", *this);
  return ops::sum_over("sum", reduction, *this,
                       ops::accumulating_dtype(*this, {cast.dtype(*this, options.dtype)}));
}

Tensor Tensor::sum_to_size(const Dims& size) const {
  constexpr OpName op = "sum_to_size";
  const TensorImpl& self = impl(*this, op);
  if (!broadcasts_to(size, self.shape))
    fail(op, "size {} does not broadcast to the tensor's shape {}", size, self.shape);
  if (size == self.shape) return *this;
  const int lead = self.rank() - size.size();
  DimMask mask = all_dims(lead);
  for (int d = lead; d < self.rank(); ++d) mask |= size[d - lead] == 1 ? DimMask{1} << d : 0;
  const ops::Autocast cast(op, *this);
  return ops::sum_over(op, {self.shape, mask, true}, *this,
                       ops::accumulating_dtype(*this, {cast.dtype(*this)}))
      .view(size);
}

Tensor Tensor::mean(const Dims& dim, bool keepdim, const DTypeOptions& options) const {
  const Reduction reduction("mean", *this, dim, keepdim);
  const DType result_dtype = options.dtype.value_or(dtype());
  if (!kiln::is_floating_point(result_dtype))
    fail("mean", "expected a floating-point dtype, got {}; convert the input or pass dtype", result_dtype);
  launch::Call call(ops::mean_definition, device());
  call.input(*this).number(reduction.count(), compute_dtype(result_dtype));
  Tensor result = reduction.add_output(call, result_dtype, device());
  reduction.run(call);
  if (ops::tracks(*this)) {
    ops::record("mean", {*this}, {result}, {}, [reduction](const Backward& backward) -> Gradients {
      return {(reduction.unsqueezed(backward.grad()) / reduction.count()).expand(reduction.shape())};
    });
  }
  return result;
}

Tensor count_nonzero(const Tensor& input, const Dims& dim) {
  return Reduction("count_nonzero", input, dim, false).run(ops::count_definition, input, int64);
}

Tensor trace(const Tensor& input) {
  constexpr OpName op = "trace";
  const TensorImpl& self = impl(input, op);
  if (self.rank() != 2) fail(op, "expected a matrix, got shape {}", self.shape);
  if (self.dtype == bool_) fail(op, "bool is not supported; convert to an integer dtype");
  const ops::Autocast cast(op, input);
  return input.diagonal().sum({}, false, {cast.dtype(input)});
}

Tensor Tensor::all() const { return ops::logical(ops::all_definition, *this, nullptr, false); }
Tensor Tensor::any() const { return ops::logical(ops::any_definition, *this, nullptr, false); }
Tensor Tensor::all(const Dims& dim, bool keepdim) const {
  return ops::logical(ops::all_definition, *this, &dim, keepdim);
}
Tensor Tensor::any(const Dims& dim, bool keepdim) const {
  return ops::logical(ops::any_definition, *this, &dim, keepdim);
}

bool Tensor::equal(const Tensor& other) const {
  const Device mine = impl(*this, "equal").device;
  if (impl(other, "equal").device != mine)
    fail("equal", "expected both tensors on one device, got {} and {}", mine, other.device());
  check_host_may_read("equal", *this);
  if (shape() != other.shape()) return false;
  return !ops::starts_differently(*this, other) && eq(other).all().item<bool>();
}

bool Tensor::allclose(const Tensor& other, double rtol, double atol, bool equal_nan) const {
  constexpr OpName op = "allclose";
  if (impl(*this, op).dtype != impl(other, op).dtype)
    fail(op, "expected one dtype, got {} and {}", dtype(), other.dtype());
  if (!(rtol >= 0 && atol >= 0)) fail(op, "rtol and atol cannot be negative, got {} and {}", rtol, atol);
  check_host_may_read(op, *this);
  const DType real = is_floating_point() ? dtype() : float64;
  return ops::apply(ops::isclose_op, {to(real), other.to(real), rtol, atol, equal_nan}).all().item<bool>();
}

}  // namespace kiln
