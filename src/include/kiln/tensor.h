#pragma once

#include <atomic>
#include <concepts>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "kiln/api.h"
#include "kiln/device.h"
#include "kiln/dims.h"
#include "kiln/dtype.h"
#include "kiln/hook_handle.h"
#include "kiln/options.h"
#include "kiln/scalar.h"

namespace kiln {

class Index;
class Tensor;
struct TensorImpl;
struct ValuesIndices;

using TensorList = List<Tensor>;

/// An argument that is a tensor or a number, or absent where that is allowed. It does not own the tensor.
class Operand {
 public:
  Operand() = default;
  Operand(std::nullopt_t /*absent*/) {}
  Operand(const Tensor& tensor) : tensor_(&tensor) {}
  Operand(Scalar number) : is_number_(true), number_(number) {}
  template <Arithmetic T>
  Operand(T number) : is_number_(true), number_(number) {}

  bool is_tensor() const { return tensor_ != nullptr; }
  bool is_number() const { return is_number_; }
  bool is_absent() const { return !is_tensor() && !is_number(); }
  const Tensor& tensor() const { return *tensor_; }
  Scalar number() const { return number_; }

 private:
  const Tensor* tensor_ = nullptr;
  bool is_number_ = false;
  Scalar number_;
};

/// A shared handle to an n-dimensional array. Copying the handle copies no data, and `const` guards the
/// handle, not the elements. Methods have PyTorch's names, defaults and behaviour. One that ends in `_` works
/// in place and returns the tensor.
class KILN_API Tensor {
 public:
  /// An undefined tensor: it can be assigned to and asked `defined()`.
  Tensor() noexcept : impl_(nullptr) {}
  Tensor(const Tensor& other) noexcept;
  Tensor(Tensor&& other) noexcept : impl_(other.impl_) {
    if (is_watched()) note_move(other);
    other.impl_ = nullptr;
  }
  /// Rebinds the handle. `a[0] = b` would write nothing, so it does not compile: use `copy_` or `index_put_`.
  Tensor& operator=(Tensor other) & noexcept {
    if (is_watched()) note_assignment();
    std::swap(impl_, other.impl_);
    return *this;
  }
  ~Tensor() {
    if (impl_ != nullptr || is_watched()) release();
  }

  // Properties.
  bool defined() const { return impl_ != nullptr; }
  const Dims& shape() const;
  const Dims& size() const { return shape(); }
  std::int64_t size(std::int64_t dim) const;
  /// In elements.
  const Dims& stride() const;
  std::int64_t stride(std::int64_t dim) const;
  std::int64_t storage_offset() const;
  /// Elements in the whole storage, of which a view may show only some.
  std::int64_t storage_numel() const;
  std::int64_t dim() const;
  std::int64_t ndim() const { return dim(); }
  std::int64_t numel() const;
  DType dtype() const;
  Device device() const;
  int element_size() const { return kiln::element_size(dtype()); }
  bool is_floating_point() const { return kiln::is_floating_point(dtype()); }
  bool is_cuda() const { return device().is_cuda(); }
  bool is_pinned() const;
  bool is_contiguous(MemoryFormat memory_format = contiguous_format) const;
  bool is_contiguous(const FormatOptions& options) const;
  /// Whether both handles are to one tensor, as Python's `is`.
  bool is_same(const Tensor& other) const { return impl_ == other.impl_; }
  /// Whether both tensors use one storage.
  bool is_alias_of(const Tensor& other) const;

  // Getting data out.
  /// The address of the first element, on the tensor's device.
  void* data_ptr() const;
  /// The same; throws unless `T` is the dtype.
  template <Arithmetic T>
  T* data_ptr() const {
    return static_cast<T*>(typed_data(dtype_of<T>()));
  }
  /// The only element. Waits for the current stream.
  Scalar item() const;
  template <Arithmetic T>
  T item() const {
    return item().to<T>();
  }
  NestedList tolist() const;
  /// The elements in row-major order, converted as `to` converts.
  template <Arithmetic T>
  std::vector<T> to_vector() const {
    // std::vector<bool> has no array to fill.
    std::vector<std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>> values(readable_count());
    read_into(values.data(), dtype_of<T>());
    if constexpr (std::is_same_v<T, bool>) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }

  // Conversions. Each returns the tensor itself when nothing would change.
  Tensor to(const ToOptions& options) const;
  Tensor to(DType dtype) const { return to(ToOptions{.dtype = dtype}); }
  Tensor to(Device device, std::optional<DType> dtype = {}, bool non_blocking = false) const;
  /// To the dtype and device of `other`.
  Tensor to(const Tensor& other) const { return to(other.device(), other.dtype()); }
  Tensor cpu() const { return to(Device()); }
  Tensor type_as(const Tensor& other) const { return to(other); }
  Tensor cuda() const;
  Tensor cuda(int index) const { return to(Device(DeviceType::cuda, index)); }
  Tensor pin_memory() const;

  // New tensors, whose dtype and device are this one's unless the options name others.
  Tensor new_empty(const Dims& size, const TensorOptions& options = {}) const;
  Tensor new_zeros(const Dims& size, const TensorOptions& options = {}) const;
  Tensor new_ones(const Dims& size, const TensorOptions& options = {}) const;
  Tensor new_full(const Dims& size, Scalar fill_value, const TensorOptions& options = {}) const;

  // Views, which share the storage. reshape, flatten and unflatten copy where no view exists.
  Tensor view(const Dims& shape) const;
  /// Without this, the `{}` of a 0-dim view would be taken for a dtype.
  Tensor view(std::initializer_list<std::int64_t> shape) const { return view(Dims(shape)); }
  /// The same bytes read as another dtype.
  Tensor view(DType dtype) const;
  Tensor reshape(const Dims& shape) const;
  Tensor flatten(std::int64_t start_dim = 0, std::int64_t end_dim = -1) const;
  Tensor unflatten(std::int64_t dim, const Dims& sizes) const;
  Tensor squeeze() const;
  Tensor squeeze(const Dims& dim) const;
  Tensor unsqueeze(std::int64_t dim) const;
  Tensor permute(const Dims& dims) const;
  Tensor transpose(std::int64_t dim0, std::int64_t dim1) const;
  Tensor t() const;
  /// All dimensions reversed.
  Tensor T() const;
  Tensor movedim(const Dims& source, const Dims& destination) const;
  Tensor expand(const Dims& sizes) const;
  Tensor expand_as(const Tensor& other) const;
  Tensor narrow(std::int64_t dim, std::int64_t start, std::int64_t length) const;
  Tensor select(std::int64_t dim, std::int64_t index) const;
  /// Python's `start:end:step` along one dimension.
  Tensor slice(std::int64_t dim, std::optional<std::int64_t> start = {}, std::optional<std::int64_t> end = {},
               std::int64_t step = 1) const;
  Tensor as_strided(const Dims& size, const Dims& stride,
                    std::optional<std::int64_t> storage_offset = {}) const;
  Tensor diagonal(std::int64_t offset = 0, std::int64_t dim1 = 0, std::int64_t dim2 = 1) const;
  /// Pieces of one size, the last perhaps smaller; or, given a list, pieces of those sizes.
  template <Integer Size>
  std::vector<Tensor> split(Size split_size, std::int64_t dim = 0) const {
    return split_evenly(static_cast<std::int64_t>(split_size), dim);
  }
  std::vector<Tensor> split(const Dims& sizes, std::int64_t dim = 0) const;
  template <Integer Size>
  std::vector<Tensor> split(const std::vector<Size>& sizes, std::int64_t dim = 0) const {
    return split_with_sizes(std::vector<std::int64_t>(sizes.begin(), sizes.end()), dim);
  }
  std::vector<Tensor> split_with_sizes(List<std::int64_t> split_sizes, std::int64_t dim = 0) const;
  std::vector<Tensor> chunk(std::int64_t chunks, std::int64_t dim = 0) const;
  std::vector<Tensor> unbind(std::int64_t dim = 0) const;
  /// The same elements, outside the gradient graph.
  Tensor detach() const;
  Tensor view_as(const Tensor& other) const { return view(other.shape()); }
  Tensor reshape_as(const Tensor& other) const { return reshape(other.shape()); }
  Tensor broadcast_to(const Dims& size) const { return expand(size); }
  Tensor ravel() const;
  /// The last two dimensions swapped.
  Tensor mT() const;
  /// Adds a last dimension that holds each window of `size` elements, `step` apart.
  Tensor unfold(std::int64_t dimension, std::int64_t size, std::int64_t step) const;
  // These change the tensor itself, as all its handles see it.
  Tensor unsqueeze_(std::int64_t dim) const;
  Tensor squeeze_() const;
  Tensor squeeze_(const Dims& dim) const;
  Tensor transpose_(std::int64_t dim0, std::int64_t dim1) const;
  Tensor t_() const;
  Tensor detach_() const;

  // Indexing: `a.index({Slice(1, None), None, Ellipsis, mask})`.
  Tensor operator[](std::int64_t index) const { return select(0, index); }
  Tensor index(List<Index> indices) const;
  /// With `accumulate`, values are added, and those for one position add up.
  Tensor index_put_(List<Index> indices, const Operand& value, bool accumulate = false) const;

  // Reading and writing by position. An index out of range is an error, which on a GPU is thrown at the next
  // synchronisation and may leave an in-place target partly written.
  Tensor index_select(std::int64_t dim, const Tensor& index) const;
  Tensor index_add(std::int64_t dim, const Tensor& index, const Tensor& source,
                   const AlphaOptions& options = {}) const;
  Tensor index_add_(std::int64_t dim, const Tensor& index, const Tensor& source,
                    const AlphaOptions& options = {}) const;
  Tensor gather(std::int64_t dim, const Tensor& index) const;
  Tensor scatter(std::int64_t dim, const Tensor& index, const Operand& src) const;
  Tensor scatter_(std::int64_t dim, const Tensor& index, const Operand& src) const;
  Tensor scatter_add(std::int64_t dim, const Tensor& index, const Tensor& src) const;
  Tensor scatter_add_(std::int64_t dim, const Tensor& index, const Tensor& src) const;
  Tensor index_copy(std::int64_t dim, const Tensor& index, const Tensor& source) const;
  Tensor index_copy_(std::int64_t dim, const Tensor& index, const Tensor& source) const;
  Tensor index_fill(std::int64_t dim, const Tensor& index, const Operand& value) const;
  Tensor index_fill_(std::int64_t dim, const Tensor& index, const Operand& value) const;
  Tensor masked_scatter(const Tensor& mask, const Tensor& source) const;
  Tensor masked_scatter_(const Tensor& mask, const Tensor& source) const;
  Tensor take(const Tensor& index) const;
  // The data decides the size of these three, so they wait for the current stream.
  Tensor masked_select(const Tensor& mask) const;
  Tensor nonzero() const;
  Tensor repeat_interleave(const Operand& repeats, std::optional<std::int64_t> dim = {}) const;
  Tensor tril(std::int64_t diagonal = 0) const;
  Tensor tril_(std::int64_t diagonal = 0) const;
  Tensor triu(std::int64_t diagonal = 0) const;
  Tensor triu_(std::int64_t diagonal = 0) const;
  Tensor cumsum(std::int64_t dim, const DTypeOptions& options = {}) const;
  Tensor cumsum_(std::int64_t dim, const DTypeOptions& options = {}) const;
  Tensor cumprod(std::int64_t dim, const DTypeOptions& options = {}) const;
  Tensor cumprod_(std::int64_t dim, const DTypeOptions& options = {}) const;
  ValuesIndices cummax(std::int64_t dim) const;
  ValuesIndices cummin(std::int64_t dim) const;
  Tensor logcumsumexp(std::int64_t dim) const;
  // Sorts are always stable, and NaN is greatest.
  ValuesIndices sort(std::int64_t dim = -1, bool descending = false) const;
  Tensor argsort(std::int64_t dim = -1, bool descending = false) const;
  ValuesIndices topk(std::int64_t k, std::int64_t dim = -1, bool largest = true, bool sorted = true) const;

  // Products of matrices and vectors.
  Tensor matmul(const Tensor& other) const;
  Tensor mm(const Tensor& mat2) const;
  Tensor bmm(const Tensor& mat2) const;
  /// `beta * this + alpha * (mat1 @ mat2)`.
  Tensor addmm(const Tensor& mat1, const Tensor& mat2, const AddmmOptions& options = {}) const;
  Tensor addmm_(const Tensor& mat1, const Tensor& mat2, const AddmmOptions& options = {}) const;
  Tensor dot(const Tensor& other) const;
  Tensor outer(const Tensor& vec2) const;

  Tensor softmax(std::int64_t dim, std::optional<DType> dtype = {}) const;
  Tensor log_softmax(std::int64_t dim, std::optional<DType> dtype = {}) const;

  // Copies. `fill_` takes a number or a 0-dim tensor.
  Tensor fill_(const Operand& value) const;
  Tensor zero_() const;
  Tensor copy_(const Tensor& src, bool non_blocking = false) const;
  Tensor clone(const FormatOptions& options = {}) const;
  Tensor contiguous(MemoryFormat memory_format = contiguous_format) const;
  Tensor contiguous(const FormatOptions& options) const;
  Tensor repeat(const Dims& repeats) const;
  Tensor tile(const Dims& dims) const;
  Tensor flip(const Dims& dims) const;
  Tensor roll(const Dims& shifts, const Dims& dims = {}) const;

  // Random numbers, in place.
  Tensor uniform_(double from = 0, double to = 1, const GeneratorOptions& options = {}) const;
  Tensor normal_(double mean = 0, double std = 1, const GeneratorOptions& options = {}) const;
  /// Waiting times, at `lambd` events in a unit of time.
  Tensor exponential_(double lambd = 1, const GeneratorOptions& options = {}) const;

  // Unary operations.
  Tensor abs() const;
  Tensor abs_() const;
  Tensor neg() const;
  Tensor neg_() const;
  Tensor sign() const;
  Tensor sign_() const;
  Tensor ceil() const;
  Tensor ceil_() const;
  Tensor floor() const;
  Tensor floor_() const;
  Tensor trunc() const;
  Tensor trunc_() const;
  Tensor sqrt() const;
  Tensor sqrt_() const;
  Tensor rsqrt() const;
  Tensor rsqrt_() const;
  Tensor reciprocal() const;
  Tensor reciprocal_() const;
  Tensor square() const;
  Tensor square_() const;
  Tensor exp() const;
  Tensor exp_() const;
  Tensor exp2() const;
  Tensor exp2_() const;
  Tensor expm1() const;
  Tensor expm1_() const;
  Tensor log() const;
  Tensor log_() const;
  Tensor log2() const;
  Tensor log2_() const;
  Tensor log10() const;
  Tensor log10_() const;
  Tensor log1p() const;
  Tensor log1p_() const;
  Tensor sin() const;
  Tensor sin_() const;
  Tensor cos() const;
  Tensor cos_() const;
  Tensor tan() const;
  Tensor tan_() const;
  Tensor asin() const;
  Tensor asin_() const;
  Tensor acos() const;
  Tensor acos_() const;
  Tensor atan() const;
  Tensor atan_() const;
  Tensor sinh() const;
  Tensor sinh_() const;
  Tensor cosh() const;
  Tensor cosh_() const;
  Tensor tanh() const;
  Tensor tanh_() const;
  Tensor erf() const;
  Tensor erf_() const;
  Tensor sigmoid() const;
  Tensor sigmoid_() const;
  Tensor relu() const;
  Tensor relu_() const;
  Tensor logical_not() const;
  Tensor logical_not_() const;
  Tensor bitwise_not() const;
  Tensor bitwise_not_() const;
  Tensor acosh() const;
  Tensor acosh_() const;
  Tensor asinh() const;
  Tensor asinh_() const;
  Tensor atanh() const;
  Tensor atanh_() const;
  Tensor erfc() const;
  Tensor erfc_() const;
  Tensor erfinv() const;
  Tensor erfinv_() const;
  Tensor lgamma() const;
  Tensor lgamma_() const;
  Tensor sinc() const;
  Tensor sinc_() const;
  Tensor frac() const;
  Tensor frac_() const;
  Tensor deg2rad() const;
  Tensor deg2rad_() const;
  Tensor rad2deg() const;
  Tensor rad2deg_() const;
  Tensor logit(std::optional<double> eps = {}) const;
  Tensor logit_(std::optional<double> eps = {}) const;
  Tensor signbit() const;
  Tensor isposinf() const;
  Tensor isneginf() const;
  Tensor isnan() const;
  Tensor isinf() const;
  Tensor isfinite() const;
  Tensor round(const RoundOptions& options = {}) const;
  Tensor round_(const RoundOptions& options = {}) const;
  Tensor nan_to_num(std::optional<double> nan = {}, std::optional<double> posinf = {},
                    std::optional<double> neginf = {}) const;
  Tensor nan_to_num_(std::optional<double> nan = {}, std::optional<double> posinf = {},
                     std::optional<double> neginf = {}) const;

  // Binary operations, which broadcast and promote.
  Tensor add(const Operand& other, const AlphaOptions& options = {}) const;
  Tensor add_(const Operand& other, const AlphaOptions& options = {}) const;
  Tensor sub(const Operand& other, const AlphaOptions& options = {}) const;
  Tensor sub_(const Operand& other, const AlphaOptions& options = {}) const;
  Tensor div(const Operand& other, const DivOptions& options = {}) const;
  Tensor div_(const Operand& other, const DivOptions& options = {}) const;
  Tensor mul(const Operand& other) const;
  Tensor mul_(const Operand& other) const;
  Tensor floor_divide(const Operand& other) const;
  Tensor floor_divide_(const Operand& other) const;
  Tensor remainder(const Operand& other) const;
  Tensor remainder_(const Operand& other) const;
  Tensor fmod(const Operand& other) const;
  Tensor fmod_(const Operand& other) const;
  Tensor pow(const Operand& other) const;
  Tensor pow_(const Operand& other) const;
  Tensor atan2(const Operand& other) const;
  Tensor atan2_(const Operand& other) const;
  Tensor eq(const Operand& other) const;
  Tensor eq_(const Operand& other) const;
  Tensor ne(const Operand& other) const;
  Tensor ne_(const Operand& other) const;
  Tensor lt(const Operand& other) const;
  Tensor lt_(const Operand& other) const;
  Tensor le(const Operand& other) const;
  Tensor le_(const Operand& other) const;
  Tensor gt(const Operand& other) const;
  Tensor gt_(const Operand& other) const;
  Tensor ge(const Operand& other) const;
  Tensor ge_(const Operand& other) const;
  Tensor logical_and(const Operand& other) const;
  Tensor logical_and_(const Operand& other) const;
  Tensor logical_or(const Operand& other) const;
  Tensor logical_or_(const Operand& other) const;
  Tensor logical_xor(const Operand& other) const;
  Tensor logical_xor_(const Operand& other) const;
  Tensor bitwise_and(const Operand& other) const;
  Tensor bitwise_and_(const Operand& other) const;
  Tensor bitwise_or(const Operand& other) const;
  Tensor bitwise_or_(const Operand& other) const;
  Tensor bitwise_xor(const Operand& other) const;
  Tensor bitwise_xor_(const Operand& other) const;
  Tensor bitwise_left_shift(const Operand& other) const;
  Tensor bitwise_left_shift_(const Operand& other) const;
  Tensor bitwise_right_shift(const Operand& other) const;
  Tensor bitwise_right_shift_(const Operand& other) const;
  Tensor hypot(const Operand& other) const;
  Tensor hypot_(const Operand& other) const;
  Tensor copysign(const Operand& other) const;
  Tensor copysign_(const Operand& other) const;
  Tensor xlogy(const Operand& other) const;
  Tensor xlogy_(const Operand& other) const;
  Tensor logaddexp(const Operand& other) const;
  Tensor fmax(const Operand& other) const;
  Tensor fmin(const Operand& other) const;
  Tensor maximum(const Operand& other) const;
  Tensor minimum(const Operand& other) const;

  // Ternary operations.
  /// This where the condition holds, else `other`.
  Tensor where(const Tensor& condition, const Operand& other) const;
  /// One bound may be absent: `clamp({}, 6)`.
  Tensor clamp(const Operand& min = {}, const Operand& max = {}) const;
  Tensor clamp_(const Operand& min = {}, const Operand& max = {}) const;
  Tensor clamp_min(const Operand& min) const;
  Tensor clamp_min_(const Operand& min) const;
  Tensor clamp_max(const Operand& max) const;
  Tensor clamp_max_(const Operand& max) const;
  Tensor lerp(const Tensor& end, const Operand& weight) const;
  Tensor lerp_(const Tensor& end, const Operand& weight) const;
  Tensor addcmul(const Tensor& tensor1, const Tensor& tensor2, const ValueOptions& options = {}) const;
  Tensor addcmul_(const Tensor& tensor1, const Tensor& tensor2, const ValueOptions& options = {}) const;
  Tensor addcdiv(const Tensor& tensor1, const Tensor& tensor2, const ValueOptions& options = {}) const;
  Tensor addcdiv_(const Tensor& tensor1, const Tensor& tensor2, const ValueOptions& options = {}) const;
  Tensor masked_fill(const Tensor& mask, const Operand& value) const;
  Tensor masked_fill_(const Tensor& mask, const Operand& value) const;

  // Reductions. An empty `dim` means every dimension, except for `all` and `any`, as in PyTorch.
  Tensor sum(const Dims& dim = {}, bool keepdim = false, const DTypeOptions& options = {}) const;
  Tensor mean(const Dims& dim = {}, bool keepdim = false, const DTypeOptions& options = {}) const;
  Tensor prod(const Dims& dim = {}, bool keepdim = false, const DTypeOptions& options = {}) const;
  Tensor amax(const Dims& dim = {}, bool keepdim = false) const;
  Tensor amin(const Dims& dim = {}, bool keepdim = false) const;
  Tensor max() const;
  ValuesIndices max(std::int64_t dim, bool keepdim = false) const;
  Tensor max(const Tensor& other) const { return maximum(other); }
  Tensor min() const;
  ValuesIndices min(std::int64_t dim, bool keepdim = false) const;
  Tensor min(const Tensor& other) const { return minimum(other); }
  Tensor argmax(std::optional<std::int64_t> dim = {}, bool keepdim = false) const;
  Tensor argmin(std::optional<std::int64_t> dim = {}, bool keepdim = false) const;
  Tensor all() const;
  Tensor all(const Dims& dim, bool keepdim = false) const;
  Tensor any() const;
  Tensor any(const Dims& dim, bool keepdim = false) const;
  Tensor var(const Dims& dim = {}, const VarOptions& options = {}) const;
  Tensor std(const Dims& dim = {}, const VarOptions& options = {}) const;
  // Templates, so that `var(1, {})` cannot mean `unbiased = false`.
  template <std::same_as<bool> Bool>
  Tensor var(const Dims& dim, Bool unbiased, bool keepdim = false) const {
    return var(dim, VarOptions{.correction = unbiased ? 1.0 : 0.0, .keepdim = keepdim});
  }
  template <std::same_as<bool> Bool>
  Tensor std(const Dims& dim, Bool unbiased, bool keepdim = false) const {
    return std(dim, VarOptions{.correction = unbiased ? 1.0 : 0.0, .keepdim = keepdim});
  }
  /// Undoes broadcasting: sums over the dimensions that `size` lacks or has as 1.
  Tensor sum_to_size(const Dims& size) const;
  Tensor logsumexp(const Dims& dim, bool keepdim = false) const;
  /// The vector norm of order `p`, which may be 0, negative or infinite.
  Tensor norm(double p = 2, const Dims& dim = {}, bool keepdim = false,
              const DTypeOptions& options = {}) const;
  bool equal(const Tensor& other) const;
  bool allclose(const Tensor& other, double rtol = 1e-5, double atol = 1e-8, bool equal_nan = false) const;

  // The functions of the same names describe these.
  Tensor isclose(const Tensor& other, double rtol = 1e-5, double atol = 1e-8, bool equal_nan = false) const;
  Tensor count_nonzero(const Dims& dim = {}) const;
  Tensor nansum(const Dims& dim = {}, bool keepdim = false, const DTypeOptions& options = {}) const;
  Tensor nanmean(const Dims& dim = {}, bool keepdim = false, const DTypeOptions& options = {}) const;
  Tensor median() const;
  ValuesIndices median(std::int64_t dim, bool keepdim = false) const;
  Tensor trace() const;
  Tensor diff(std::int64_t n = 1, std::int64_t dim = -1, const Tensor& prepend = {},
              const Tensor& append = {}) const;
  Tensor diag(std::int64_t diagonal = 0) const;
  Tensor diag_embed(std::int64_t offset = 0, std::int64_t dim1 = -2, std::int64_t dim2 = -1) const;
  Tensor rot90(std::int64_t k = 1, const Dims& dims = {0, 1}) const;
  Tensor select_scatter(const Tensor& src, std::int64_t dim, std::int64_t index) const;
  Tensor slice_scatter(const Tensor& src, std::int64_t dim = 0, std::optional<std::int64_t> start = {},
                       std::optional<std::int64_t> end = {}, std::int64_t step = 1) const;
  Tensor take_along_dim(const Tensor& indices, std::optional<std::int64_t> dim = {}) const;
  Tensor scatter_reduce(std::int64_t dim, const Tensor& index, const Tensor& src, std::string_view reduce,
                        const ScatterReduceOptions& options = {}) const;
  Tensor scatter_reduce_(std::int64_t dim, const Tensor& index, const Tensor& src, std::string_view reduce,
                         const ScatterReduceOptions& options = {}) const;
  Tensor bincount(const Tensor& weights = {}, std::int64_t minlength = 0) const;
  Tensor mv(const Tensor& vec) const;
  Tensor addmv(const Tensor& mat, const Tensor& vec, const AddmmOptions& options = {}) const;
  Tensor baddbmm(const Tensor& batch1, const Tensor& batch2, const AddmmOptions& options = {}) const;
  Tensor bernoulli(const GeneratorOptions& options = {}) const;
  Tensor bernoulli_(const Operand& p = 0.5, const GeneratorOptions& options = {}) const;
  Tensor multinomial(std::int64_t num_samples, bool replacement = false,
                     const GeneratorOptions& options = {}) const;

  // Gradients; see autograd.h.
  bool requires_grad() const;
  Tensor requires_grad_(bool requires_grad = true) const;
  /// Whether no recorded operation made this tensor. Only leaves collect gradients, unless `retain_grad` is
  /// called.
  bool is_leaf() const;
  /// The gradient collected so far; undefined before the first `backward`.
  Tensor grad() const;
  /// Replaces the gradient. An undefined tensor clears it.
  void set_grad(const Tensor& grad) const;
  /// Python's `x.data = other`: every handle to this tensor now shows the memory, shape, dtype and device of
  /// `other`, and autograd records nothing. Earlier views keep the old memory.
  void set_data(const Tensor& other) const;
  /// The name of the recorded operation that made this tensor; empty for a leaf.
  std::string grad_fn_name() const;
  /// Adds this tensor's gradient to the leaves that it came from. One of several elements needs `gradient`.
  void backward(const Tensor& gradient = {}, bool retain_graph = false) const;
  /// Calls `hook(gradient)` whenever the gradient of this tensor's present value has been computed. A tensor
  /// that it returns, if it does, takes that gradient's place. It must not write to its argument.
  template <std::invocable<const Tensor&> Hook>
  HookHandle register_hook(Hook hook) const {
    if constexpr (std::is_void_v<std::invoke_result_t<Hook&, const Tensor&>>) {
      return add_hook([hook = std::move(hook)](const Tensor& gradient) mutable {
        hook(gradient);
        return Tensor();
      });
    } else {
      return add_hook(std::move(hook));
    }
  }
  /// Makes `grad` collect the gradient of a tensor that is no leaf.
  void retain_grad() const;
  bool retains_grad() const;

 private:
  friend struct TensorImpl;

  /// A `Graph` follows the handles that its step uses, to notice when they no longer hold what it captured.
  static bool is_watched() { return watchers.load(std::memory_order_relaxed) != 0; }
  [[gnu::cold]] void note_move(const Tensor& source) const noexcept;
  [[gnu::cold]] void note_assignment() const noexcept;
  void release() noexcept;
  HookHandle add_hook(std::function<Tensor(const Tensor&)> hook) const;
  void* typed_data(DType expected) const;
  std::size_t readable_count() const;
  void read_into(void* values, DType dtype) const;
  std::vector<Tensor> split_evenly(std::int64_t split_size, std::int64_t dim) const;

  static std::atomic<int> watchers;
  TensorImpl* impl_;
};

/// What `max`, `min`, `sort` and `topk` return: `auto [values, indices] = a.max(1);`.
struct ValuesIndices {
  Tensor values;
  Tensor indices;
};

/// What is left out keeps its value, except `sci_mode`.
struct PrintOptions {
  /// Digits after the point; 4 at first.
  std::optional<int> precision{};
  /// A tensor with more elements, 1000 at first, shows only the ends of each dimension.
  std::optional<double> threshold{};
  /// Items at each of those ends; 3 at first.
  std::optional<std::int64_t> edgeitems{};
  /// Characters in a line; 80 at first.
  std::optional<std::int64_t> linewidth{};
  /// "default", "short" or "full", which set the four above unless they are given.
  std::optional<std::string_view> profile{};
  /// Whether floats have exponents. Without a value, each tensor's elements decide.
  std::optional<bool> sci_mode{};
};

/// How tensors are printed from here on, by every thread.
KILN_API void set_printoptions(const PrintOptions& options);

/// The text that PyTorch prints for the same tensor.
KILN_API std::string to_string(const Tensor& tensor);
KILN_API std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace kiln
