// New tensors from data and from constants.

#include "kiln/creation.h"

#include <algorithm>
#include <cstring>

#include "autograd/gradients.h"
#include "core/capture.h"
#include "core/element.h"
#include "core/promotion.h"
#include "ops/creation/creation.h"
#include "ops/tensor/copies.h"

namespace kiln {
namespace {

Tensor create_with(OpName op, const Dims& shape, const Dims& strides, DType dtype, Device device,
                   const TensorOptions& options) {
  if (options.requires_grad && !is_floating_point(dtype))
    fail(op, "only a floating-point tensor can require grad, got {}", dtype);
  if (options.pin_memory && !device.is_cpu())
    fail(op, "only a CPU tensor can be pinned, got device {}", device);
  try {
    return allocate_strided(shape, strides, dtype, device,
                            options.pin_memory ? Storage::Kind::pinned : Storage::Kind::cached);
  } catch (const OutOfMemoryError& error) {
    throw OutOfMemoryError(
        fmt::format("{}: {} of shape {}: {}", op, to_string(dtype), to_string(shape), error.what()));
  }
}

Tensor filled(OpName op, Tensor result, Scalar value, const TensorOptions& options) {
  check_fits(op, value, result.dtype());
  ops::fill_into(result, value);
  return autograd::with_grad_option(std::move(result), options);
}

/// Checks that the lists have the shape, and calls `visit` with each number in row-major order.
template <class Visit>
void for_each_number(const NestedList& data, const Dims& shape, int depth, const Visit& visit) {
  if (depth == shape.size()) {
    if (data.is_list())
      fail("tensor", "the lists are ragged: expected a number at depth {}, got a list", depth);
    return visit(data.value());
  }
  if (!data.is_list())
    fail("tensor", "the lists are ragged: expected a list at depth {}, got the number {}", depth,
         data.value());
  if (static_cast<std::int64_t>(data.items().size()) != shape[depth]) {
    fail("tensor", "the lists are ragged: expected {} items at depth {}, got {}", shape[depth], depth,
         data.items().size());
  }
  for (const NestedList& item : data.items()) for_each_number(item, shape, depth + 1, visit);
}

/// Fills a new tensor through host memory of the same dtype, so that making one needs no kernel.
template <class Fill>
Tensor from_host(const Dims& shape, DType dtype, const TensorOptions& options, const Fill& fill) {
  Tensor result = ops::create("tensor", shape, options, dtype);
  // A graph's pool lends the result's memory to other tensors too, so each replay copies the data in.
  const bool is_direct =
      result.device().is_cpu() && result.is_contiguous() && impl(result).storage->pooled() == nullptr;
  Tensor host = result;
  if (!is_direct) {
    const CapturePause pause;
    host = allocate("tensor", shape, dtype, Device());
  }
  fill(impl(host).data());
  if (!is_direct) ops::copy_into(result, host);
  return autograd::with_grad_option(std::move(result), options);
}

void check_strides(OpName op, const Dims& size, const Dims& strides) {
  if (strides.size() != size.size()) fail(op, "shape {} and strides {} differ in length", size, strides);
  if (std::any_of(strides.begin(), strides.end(), [](std::int64_t stride) { return stride < 0; })) {
    fail(op, "strides cannot be negative, got {}", strides);
  }
}

TensorOptions defaulting_to(OpName op, const Tensor& model, TensorOptions options) {
  options.dtype = options.dtype.value_or(impl(model, op).dtype);
  options.device = options.device.value_or(model.device());
  return options;
}

Tensor new_filled(OpName op, const Tensor& model, const Dims& size, Scalar value,
                  const TensorOptions& options) {
  return filled(op, ops::create(op, size, defaulting_to(op, model, options)), value, options);
}

Tensor create_strided(OpName op, const Dims& size, const Dims& stride, TensorOptions options) {
  checked_numel(op, size);
  check_strides(op, size, stride);
  options.memory_format.reset();
  const Tensor memory = ops::create(op, span_of(op, size, stride), options);
  return autograd::with_grad_option(alias(op, memory, size, stride, 0, memory.dtype()), options);
}

}  // namespace

Tensor ops::create(OpName op, const Dims& shape, const TensorOptions& options, DType default_dtype) {
  const Dims strides = format_strides(op, shape, options.memory_format.value_or(contiguous_format));
  const Device device = options.device ? *options.device : (options.pin_memory ? Device() : default_device());
  return create_with(op, shape, strides, options.dtype.value_or(default_dtype), device, options);
}

Tensor ops::create_like(OpName op, const Tensor& model, const TensorOptions& options) {
  const Dims strides = strides_for(op, model, options.memory_format.value_or(preserve_format));
  return create_with(op, model.shape(), strides, options.dtype.value_or(model.dtype()),
                     options.device.value_or(model.device()), options);
}

Tensor tensor(const NestedList& data, const TensorOptions& options) {
  Dims shape;
  for (const NestedList* list = &data; list != nullptr && list->is_list();) {
    if (shape.size() == max_rank)
      fail("tensor", "the lists are nested more than {} deep, the most dimensions of a tensor", max_rank);
    shape.push_back(static_cast<std::int64_t>(list->items().size()));
    list = list->items().empty() ? nullptr : &list->items().front();
  }
  std::optional<DType> widest;
  for_each_number(data, shape, 0,
                  [&](Scalar value) { widest = std::max(widest.value_or(bool_), value.dtype()); });
  const DType dtype = options.dtype.value_or(default_dtype_for(widest.value_or(float64)));
  return from_host(shape, dtype, options, [&](char* next) {
    for_each_number(data, shape, 0, [&](Scalar value) {
      if (!is_floating_point(dtype)) check_fits("tensor", value, dtype);
      write_element(next, dtype, value);
      next += element_size(dtype);
    });
  });
}

Tensor tensor(const void* data, std::size_t count, DType dtype, const TensorOptions& options) {
  if (data == nullptr && count != 0) fail("tensor", "the data is null but the count is {}", count);
  const DType wanted = options.dtype.value_or(dtype);
  return from_host(count, wanted, options, [&](char* elements) {
    if (wanted == dtype && count != 0) {
      std::memcpy(elements, data, count * element_size(dtype));
      return;
    }
    for (std::size_t i = 0; i < count; ++i) {
      const Scalar value = read_element(static_cast<const char*>(data) + i * element_size(dtype), dtype);
      write_element(elements + i * element_size(wanted), wanted, value);
    }
  });
}

Tensor from_blob(void* data, const Dims& size, const BlobOptions& options) {
  constexpr OpName op = "from_blob";
  if (checked_numel(op, size) != 0 && data == nullptr)
    fail(op, "the pointer is null but the shape is {}", size);
  const Dims strides = options.strides ? *options.strides : contiguous_strides(size);
  check_strides(op, size, strides);
  if (reinterpret_cast<std::uintptr_t>(data) % element_size(options.dtype) != 0) {
    fail(op, "the pointer {} is not aligned for {}", data, options.dtype);
  }
  backend::current_stream(options.device);
  std::function<void()> give_back;
  if (options.deleter) give_back = [deleter = options.deleter, data] { deleter(data); };
  return borrow(op, data, size, strides, options.dtype, options.device, std::move(give_back));
}

Tensor empty(const Dims& size, const TensorOptions& options) {
  return autograd::with_grad_option(ops::create("empty", size, options), options);
}
Tensor zeros(const Dims& size, const TensorOptions& options) {
  return filled("zeros", ops::create("zeros", size, options), 0, options);
}
Tensor ones(const Dims& size, const TensorOptions& options) {
  return filled("ones", ops::create("ones", size, options), 1, options);
}

Tensor full(const Dims& size, Scalar fill_value, const TensorOptions& options) {
  return filled("full", ops::create("full", size, options, default_dtype_for(fill_value.dtype())), fill_value,
                options);
}

Tensor empty_strided(const Dims& size, const Dims& stride, const TensorOptions& options) {
  return create_strided("empty_strided", size, stride, options);
}

Tensor empty_permuted(const Dims& size, const Dims& physical_layout, const TensorOptions& options) {
  constexpr OpName op = "empty_permuted";
  checked_numel(op, size);
  if (physical_layout.size() != size.size() ||
      dim_mask(op, physical_layout, size.size()) != all_dims(size.size()))
    fail(op, "physical_layout must list each dimension of shape {} once, got {}", size, physical_layout);
  Dims strides = size;
  std::int64_t step = 1;
  for (int i = size.size() - 1; i >= 0; --i) {
    const int dim = wrap_dim(op, physical_layout[i], size.size());
    strides[dim] = step;
    step = checked_multiply(op, step, std::max<std::int64_t>(size[dim], 1));
  }
  return create_strided(op, size, strides, options);
}

Tensor Tensor::new_empty(const Dims& size, const TensorOptions& options) const {
  return autograd::with_grad_option(
      ops::create("new_empty", size, defaulting_to("new_empty", *this, options)), options);
}
Tensor Tensor::new_zeros(const Dims& size, const TensorOptions& options) const {
  return new_filled("new_zeros", *this, size, 0, options);
}
Tensor Tensor::new_ones(const Dims& size, const TensorOptions& options) const {
  return new_filled("new_ones", *this, size, 1, options);
}
Tensor Tensor::new_full(const Dims& size, Scalar fill_value, const TensorOptions& options) const {
  return new_filled("new_full", *this, size, fill_value, options);
}

Tensor empty_like(const Tensor& input, const TensorOptions& options) {
  return autograd::with_grad_option(ops::create_like("empty_like", input, options), options);
}

Tensor zeros_like(const Tensor& input, const TensorOptions& options) {
  return filled("zeros_like", ops::create_like("zeros_like", input, options), 0, options);
}

Tensor ones_like(const Tensor& input, const TensorOptions& options) {
  return filled("ones_like", ops::create_like("ones_like", input, options), 1, options);
}

Tensor full_like(const Tensor& input, Scalar fill_value, const TensorOptions& options) {
  return filled("full_like", ops::create_like("full_like", input, options), fill_value, options);
}

}  // namespace kiln
