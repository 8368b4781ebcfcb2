// cummax and cummin. NaN beats every number, and of equals the last wins, as in PyTorch.

#include "autograd/history.h"
#include "core/promotion.h"
#include "kiln/creation.h"
#include "ops/scans/scan.h"

namespace kiln {
namespace ops {
namespace {

using jit::Expr;
using jit::Exprs;

/// The position of the identity is -1.
template <bool is_greatest>
Exprs later_extreme(const Exprs& a, const Exprs& b) {
  const Expr takes_b = (b[1] >= 0) & (is_nan(b[0]) | (is_greatest ? b[0] >= a[0] : b[0] <= a[0]));
  return {where(takes_b, b[0], a[0]), where(takes_b, b[1], a[1])};
}

template <bool is_greatest>
void build_running_extreme(launch::RecipeBuilder& builder) {
  ScanBuilder scan(builder, {});
  const Expr x = scan.read(0);
  const Exprs best =
      scan.accumulate({x, scan.position()}, {is_greatest ? lowest(x.type()) : highest(x.type()), -1},
                      later_extreme<is_greatest>);
  scan.write(1, best[0]);
  scan.write(2, best[1]);
}

constexpr launch::Definition cummax_definition = launch::define<build_running_extreme<true>>("cummax");
constexpr launch::Definition cummin_definition = launch::define<build_running_extreme<false>>("cummin");

const launch::Registration running_extrema_registration{&cummax_definition, &cummin_definition};

ValuesIndices running_extreme(const launch::Definition& definition, const Tensor& input, std::int64_t dim) {
  const OpName op = definition.name;
  const TensorImpl& self = impl(input, op);
  const int along = wrap_dim(op, dim, self.rank());
  ValuesIndices result{allocate(op, self.shape, self.dtype, self.device),
                       allocate(op, self.shape, int64, self.device)};
  run_scan(definition, {scannable(input), result.values, result.indices}, along);
  if (tracks(input)) {
    record(op, {input}, {result.values}, {result.indices}, [along](const Backward& backward) -> Gradients {
      // One element may collect the gradients of a whole line, which a half type could not add up.
      const Tensor grad = backward.grad().to(compute_dtype(backward.grad().dtype()));
      return {zeros_like(grad).scatter_add_(along, backward.saved(0), grad)};
    });
  }
  return result;
}

}  // namespace
}  // namespace ops

ValuesIndices Tensor::cummax(std::int64_t dim) const {
  return ops::running_extreme(ops::cummax_definition, *this, dim);
}
ValuesIndices Tensor::cummin(std::int64_t dim) const {
  return ops::running_extreme(ops::cummin_definition, *this, dim);
}

}  // namespace kiln
