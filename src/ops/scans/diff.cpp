// Differences of neighbours, which undo cumsum.

#include "core/promotion.h"
#include "core/tensor_impl.h"
#include "kiln/scans.h"
#include "kiln/shapes.h"

namespace kiln {
namespace {

constexpr OpName diff_op = "diff";

void check_extension(std::string_view name, const Tensor& extension, const TensorImpl& input, int dim) {
  if (!extension.defined()) return;
  Dims shape = extension.shape();
  if (shape.size() == input.rank()) shape[dim] = input.shape[dim];
  if (shape != input.shape) {
    fail(diff_op, "{} must have the input's shape {} except in dimension {}, got {}", name, input.shape, dim,
         extension.shape());
  }
}

}  // namespace

Tensor diff(const Tensor& input, std::int64_t n, std::int64_t dim, const Tensor& prepend,
            const Tensor& append) {
  const TensorImpl& self = impl(input, diff_op);
  if (self.rank() == 0) fail(diff_op, "expected at least one dimension, got a 0-dim tensor");
  if (n < 0) fail(diff_op, "the order n cannot be negative, got {}", n);
  const int along = wrap_dim(diff_op, dim, self.rank());
  check_extension("prepend", prepend, self, along);
  check_extension("append", append, self, along);
  if (n == 0) return input.clone();

  std::vector<Tensor> parts;
  for (const Tensor* part : {&prepend, &input, &append}) {
    if (part->defined()) parts.push_back(*part);
  }
  Tensor result = parts.size() == 1 ? input : cat(parts, along);
  const DType dtype = result.dtype();
  if (n > 1) result = result.to(compute_dtype(dtype));
  // An empty line still takes one step, so that the result is a new tensor.
  const std::int64_t steps = std::clamp<std::int64_t>(result.size(along), 1, n);
  for (std::int64_t step = 0; step < steps; ++step) {
    const std::int64_t size = result.size(along);
    const std::int64_t length = std::max<std::int64_t>(size - 1, 0);
    const Tensor later = result.narrow(along, size - length, length);
    const Tensor earlier = result.narrow(along, 0, length);
    result = dtype == bool_ ? later.ne(earlier) : later.sub(earlier);
  }
  return result.to(dtype);
}

}  // namespace kiln
