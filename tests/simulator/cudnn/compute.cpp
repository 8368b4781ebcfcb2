// The three passes, in float64 on channels-last copies. They differ only in which tensor takes the products.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <bit>

#include "descriptors.h"

namespace sim::dnn {
namespace {

using Values = std::vector<double>;

/// Calls `visit(place in a channels-last copy, offset in the tensor)` for each element.
template <class Visit>
void for_each_element(const Tensor& tensor, const Visit& visit) {
  const std::int64_t channels = tensor.sizes[1];
  const std::int64_t pixels = tensor.sizes[2] * tensor.sizes[3];
  std::int64_t place = 0;
  for (std::int64_t n = 0; n < tensor.sizes[0]; ++n) {
    for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
      const std::int64_t first = n * tensor.strides[0] + pixel * tensor.strides[3];
      for (std::int64_t c = 0; c < channels; ++c) visit(place++, first + c * tensor.strides[1]);
    }
  }
}

/// An output pixel, a tap of the kernel, and the input pixel under it.
struct Contact {
  std::int64_t output;
  std::int64_t tap;
  std::int64_t input;
};

/// Within one image. Taps on the padding are left out.
std::vector<Contact> contacts_of(const Problem& problem) {
  const auto& [x, w, y] = problem.tensors;
  const Window& window = problem.window;
  std::vector<Contact> contacts;
  for (std::int64_t pixel = 0; pixel < y.sizes[2] * y.sizes[3]; ++pixel) {
    for (std::int64_t tap = 0; tap < w.sizes[2] * w.sizes[3]; ++tap) {
      const std::int64_t row =
          pixel / y.sizes[3] * window.stride[0] + tap / w.sizes[3] * window.dilation[0] - window.padding[0];
      const std::int64_t column =
          pixel % y.sizes[3] * window.stride[1] + tap % w.sizes[3] * window.dilation[1] - window.padding[1];
      if (row >= 0 && row < x.sizes[2] && column >= 0 && column < x.sizes[3])
        contacts.push_back({pixel, tap, row * x.sizes[3] + column});
    }
  }
  return contacts;
}

double dot(const double* a, const double* b, std::int64_t count) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (std::int64_t i = 0; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

void add_scaled(double* to, const double* from, double scale, std::int64_t count) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) to[i] += scale * from[i];
}

void accumulate(const Problem& problem, std::array<Values, 3>& values) {
  const auto& [x, w, y] = problem.tensors;
  const std::vector<Contact> contacts = contacts_of(problem);
  const std::int64_t depth = w.sizes[1];
  const std::int64_t filters_per_group = w.sizes[0] / problem.groups();
  for (std::int64_t k = 0; k < w.sizes[0]; ++k) {
    double* const filter = values[weight].data() + k * w.strides[0];
    for (std::int64_t n = 0; n < x.sizes[0]; ++n) {
      double* const image = values[input].data() + n * x.strides[0] + k / filters_per_group * depth;
      double* const results = values[output].data() + n * y.strides[0] + k;
      for (const Contact& contact : contacts) {
        double* const pixel = image + contact.input * x.sizes[1];
        double* const tap = filter + contact.tap * depth;
        double& result = results[contact.output * y.sizes[1]];
        if (problem.written == output) result += dot(pixel, tap, depth);
        if (problem.written == input) add_scaled(pixel, tap, result, depth);
        if (problem.written == weight) add_scaled(tap, pixel, result, depth);
      }
    }
  }
}

double as_tf32(double value) {
  constexpr std::uint32_t dropped = (1U << 13) - 1;
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(static_cast<float>(value)) & ~dropped);
}

/// `Wide` is what `Element` converts to and from.
template <class Element, class Wide>
void compute_as(const Problem& problem, const std::array<void*, 3>& host, bool rounds_to_tf32) {
  // Kept, since faulting in fresh pages would take longer than the arithmetic.
  // The driver runs one piece of work at a time.
  static auto& values = *new std::array<Values, 3>;
  for (int i = 0; i < 3; ++i) {
    const Tensor& tensor = problem.tensors[i];
    values[i].assign(tensor.sizes[0] * tensor.strides[0], 0);
    if (i == problem.written && !problem.accumulates) continue;
    double* const copy = values[i].data();
    for_each_element(tensor, [&](std::int64_t place, std::int64_t offset) {
      const double value = static_cast<Wide>(static_cast<const Element*>(host[i])[offset]);
      copy[place] = rounds_to_tf32 && i != problem.written ? as_tf32(value) : value;
    });
  }
  accumulate(problem, values);
  const double* const sums = values[problem.written].data();
  for_each_element(problem.tensors[problem.written], [&](std::int64_t place, std::int64_t offset) {
    static_cast<Element*>(host[problem.written])[offset] = Element(static_cast<Wide>(sums[place]));
  });
}

}  // namespace

void compute(const Problem& problem, const std::array<void*, 3>& host, bool rounds_to_tf32) {
  const cudnnDataType_t type = problem.tensors[input].type;
  if (type == CUDNN_DATA_FLOAT) compute_as<float, float>(problem, host, rounds_to_tf32);
  if (type == CUDNN_DATA_DOUBLE) compute_as<double, double>(problem, host, false);
  if (type == CUDNN_DATA_HALF) compute_as<__half, float>(problem, host, false);
  if (type == CUDNN_DATA_BFLOAT16) compute_as<__nv_bfloat16, float>(problem, host, false);
}

}  // namespace sim::dnn
