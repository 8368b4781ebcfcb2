#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "kiln/tensor.h"

namespace kiln {

/// A copy of a number or of nested lists: `tensor({{1, 2}, {3, 4}})`. The dtype is bool, int64 or float32.
KILN_API Tensor tensor(const NestedList& data, const TensorOptions& options = {});
/// A 1-D copy of `count` host elements of type `dtype`, which the result keeps unless the options name
/// another.
KILN_API Tensor tensor(const void* data, std::size_t count, DType dtype, const TensorOptions& options = {});

/// A 1-D copy whose dtype is `T`'s unless the options name another.
template <Arithmetic T, std::size_t Extent>
Tensor tensor(std::span<T, Extent> data, const TensorOptions& options = {}) {
  return tensor(data.data(), data.size(), dtype_of<T>(), options);
}
template <Arithmetic T>
Tensor tensor(const std::vector<T>& data, const TensorOptions& options = {}) {
  if constexpr (std::is_same_v<T, bool>) {
    const std::vector<std::uint8_t> bytes(data.begin(), data.end());
    return tensor(bytes.data(), bytes.size(), bool_, options);
  } else {
    return tensor(data.data(), data.size(), dtype_of<T>(), options);
  }
}

struct BlobOptions {
  DType dtype = float32;
  /// Where the memory is, whatever the default device.
  Device device{};
  /// In elements; row-major when left out.
  std::optional<Dims> strides{};
  /// Called once with the pointer, when the last tensor on the memory is gone and the work queued on it is
  /// done.
  std::function<void(void*)> deleter{};
};

/// A tensor on the caller's memory, without a copy. If this throws, the deleter is not called.
KILN_API Tensor from_blob(void* data, const Dims& size, const BlobOptions& options = {});

/// Uninitialised elements.
KILN_API Tensor empty(const Dims& size, const TensorOptions& options = {});
KILN_API Tensor zeros(const Dims& size, const TensorOptions& options = {});
KILN_API Tensor ones(const Dims& size, const TensorOptions& options = {});
KILN_API Tensor full(const Dims& size, Scalar fill_value, const TensorOptions& options = {});
/// Uninitialised, with these strides, which may leave gaps or overlap.
KILN_API Tensor empty_strided(const Dims& size, const Dims& stride, const TensorOptions& options = {});
/// Uninitialised and dense. `physical_layout` lists the dimensions from the slowest to the fastest.
KILN_API Tensor empty_permuted(const Dims& size, const Dims& physical_layout,
                               const TensorOptions& options = {});

// These take the input's shape, dtype, device and order of dimensions.
KILN_API Tensor empty_like(const Tensor& input, const TensorOptions& options = {});
KILN_API Tensor zeros_like(const Tensor& input, const TensorOptions& options = {});
KILN_API Tensor ones_like(const Tensor& input, const TensorOptions& options = {});
KILN_API Tensor full_like(const Tensor& input, Scalar fill_value, const TensorOptions& options = {});
KILN_API Tensor rand_like(const Tensor& input, const TensorOptions& options = {});
KILN_API Tensor randn_like(const Tensor& input, const TensorOptions& options = {});
KILN_API Tensor randint_like(const Tensor& input, std::int64_t low, std::int64_t high,
                             const TensorOptions& options = {});

/// `start`, `start + step`, ... up to but not including `end`.
KILN_API Tensor arange(Scalar start, Scalar end, Scalar step, const TensorOptions& options = {});
inline Tensor arange(Scalar end, const TensorOptions& options = {}) { return arange(0, end, 1, options); }
// A template, so that `arange(5, {})` cannot mean an end of zero.
template <std::convertible_to<Scalar> End>
Tensor arange(Scalar start, End end, const TensorOptions& options = {}) {
  return arange(start, Scalar(end), Scalar(1), options);
}
/// `steps` evenly spaced values, both ends included.
KILN_API Tensor linspace(Scalar start, Scalar end, std::int64_t steps, const TensorOptions& options = {});
KILN_API Tensor eye(std::int64_t n, const TensorOptions& options = {});
KILN_API Tensor eye(std::int64_t n, std::int64_t m, const TensorOptions& options = {});

/// Uniform on [0, 1).
KILN_API Tensor rand(const Dims& size, const TensorOptions& options = {});
/// Standard normal.
KILN_API Tensor randn(const Dims& size, const TensorOptions& options = {});
/// Uniform integers on [low, high).
KILN_API Tensor randint(std::int64_t low, std::int64_t high, const Dims& size,
                        const TensorOptions& options = {});
template <Integer High>
Tensor randint(High high, std::initializer_list<std::int64_t> size, const TensorOptions& options = {}) {
  return randint(0, static_cast<std::int64_t>(high), Dims(size), options);
}
inline Tensor randint(std::int64_t high, const Dims& size, const TensorOptions& options = {}) {
  return randint(0, high, size, options);
}
/// The integers 0 to n - 1 in random order.
KILN_API Tensor randperm(std::int64_t n, const TensorOptions& options = {});

// Draws from distributions that tensors describe. They have no gradient. A value that describes no
// distribution is an error, which a GPU throws at the next synchronisation.

/// At least one of the two is a tensor, and they broadcast.
KILN_API Tensor normal(const Operand& mean, const Operand& std, const GeneratorOptions& options = {});
/// With one mean and one deviation for all elements.
KILN_API Tensor normal(double mean, double std, const Dims& size, const TensorOptions& options = {});
/// 1 with each element's probability, else 0.
KILN_API Tensor bernoulli(const Tensor& input, const GeneratorOptions& options = {});
/// Fills a tensor of any dtype so, from a probability or a tensor of them.
KILN_API Tensor bernoulli_(const Tensor& input, const Operand& p = 0.5, const GeneratorOptions& options = {});
/// Indices into the last dimension of a vector or a matrix of weights, which need not add up to 1.
KILN_API Tensor multinomial(const Tensor& input, std::int64_t num_samples, bool replacement = false,
                            const GeneratorOptions& options = {});

}  // namespace kiln
