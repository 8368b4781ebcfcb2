#pragma once

// Kernels from your own source. They are compiled, cached and bundled as kiln's own are. The source is code
// that will run in your process, so it must come from someone you trust.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kiln/tensor.h"

namespace kiln {

struct UserKernel;

struct ElementwiseKernelOptions {
  /// An identifier, shown in errors and profiles.
  std::string name{};
  /// The identifiers by which the source knows each input's and output's element.
  std::vector<std::string> inputs{};
  std::vector<std::string> outputs{};
  /// C++ statements that assign to the outputs: "z = (x - y) * (x - y);". Inputs and outputs have the type
  /// `T`, in which the inputs' promoted dtype computes.
  std::string source{};
  /// Definitions for the source to use. Mark functions `KILN_INLINE`.
  std::string preamble{};
  /// Converts the inputs to this dtype rather than to their promoted one.
  std::optional<DType> dtype{};
};

/// An elementwise operation for both back ends and every shape class. It has no derivative: to give it one,
/// call it from an `autograd::Function`.
class KILN_API ElementwiseKernel {
 public:
  explicit ElementwiseKernel(const ElementwiseKernelOptions& options);

  /// Inputs are tensors, which broadcast, or numbers.
  std::vector<Tensor> run(List<Operand> inputs) const;

  /// For a kernel with one output.
  template <std::convertible_to<Operand>... Inputs>
  Tensor operator()(const Inputs&... inputs) const {
    return run_single({Operand(inputs)...});
  }

 private:
  Tensor run_single(List<Operand> inputs) const;

  const UserKernel* kernel_;
  std::optional<DType> dtype_;
};

struct LaunchOptions {
  /// One to three sizes each. A grid with a 0 launches nothing.
  Dims grid = 1;
  Dims block = 1;
  /// Of `extern __shared__` memory.
  std::int64_t shared_bytes = 0;
};

/// A `__global__` function, launched on the current stream of its tensors' GPU.
class KILN_API CudaKernel {
 public:
  /// `source` defines the function `name`, and includes no header.
  CudaKernel(const std::string& name, const std::string& source);

  /// A tensor, which must be contiguous, is passed as a pointer to its first element, and a number is
  /// converted to its parameter's type. A wrong count or element type is a compile error. Autograd does not
  /// see the writes.
  void launch(const LaunchOptions& options, List<Operand> arguments) const;

 private:
  const UserKernel* kernel_;
};

}  // namespace kiln
