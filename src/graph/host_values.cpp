#include "graph/host_values.h"

#include <algorithm>
#include <cstring>

#include "launch/call.h"

namespace kiln::replay {
namespace {

/// The tensor's memory, gaps included, where the host can read it.
Tensor span_on_host(const Tensor& tensor) {
  constexpr OpName op = "Graph::replay";
  const TensorImpl& self = impl(tensor);
  const Dims length{span_of(op, self.shape, self.strides)};
  Tensor span = alias(op, tensor, length, {1}, self.offset, self.dtype);
  if (self.device.is_cpu()) return span;
  Tensor host = allocate(op, length, self.dtype, Device());
  launch::transfer(host, span);
  return host;
}

/// Whether `test(a, b, bytes)` holds for every pair of corresponding runs of elements.
template <class Test>
bool all_runs(const TensorImpl& a, const char* in_a, const TensorImpl& b, const char* in_b, int dim,
              const Test& test) {
  const std::int64_t size = element_size(a.dtype);
  if (dim == 0 && a.strides == b.strides && is_dense(a.shape, a.strides))
    return test(in_a, in_b, a.numel * size);
  if (dim == a.rank()) return test(in_a, in_b, size);
  for (std::int64_t i = 0; i < a.shape[dim]; ++i) {
    if (!all_runs(a, in_a + i * a.strides[dim] * size, b, in_b + i * b.strides[dim] * size, dim + 1, test))
      return false;
  }
  return true;
}

}  // namespace

bool hold_the_same(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape() || a.device() != b.device()) return false;
  if (a.numel() == 0) return true;
  const Tensor first = span_on_host(a);
  const Tensor second = span_on_host(b);
  return all_runs(
      impl(a), impl(first).data(), impl(b), impl(second).data(), 0,
      [](const char* x, const char* y, std::int64_t bytes) { return std::memcmp(x, y, bytes) == 0; });
}

bool holds_only_zeros(const Tensor& tensor) {
  if (tensor.numel() == 0) return true;
  const Tensor span = span_on_host(tensor);
  const char* data = impl(span).data();
  return all_runs(impl(tensor), data, impl(tensor), data, 0,
                  [](const char* x, const char*, std::int64_t bytes) {
                    return std::all_of(x, x + bytes, [](char byte) { return byte == 0; });
                  });
}

}  // namespace kiln::replay
