#pragma once

// Activations as layers. kiln/activations.h describes their functions, whose arguments they take.

#include <cstdint>
#include <string>
#include <string_view>

#include "kiln/activations.h"
#include "kiln/module.h"

namespace kiln::nn {
namespace detail {

/// One of the functions, with up to two numbers.
class KILN_API Activation : public Layer {
 public:
  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;

 protected:
  enum class Kind : std::uint8_t {
    relu,
    relu6,
    leaky_relu,
    elu,
    selu,
    celu,
    silu,
    mish,
    sigmoid,
    logsigmoid,
    tanh,
    hardtanh,
    hardsigmoid,
    hardswish,
    softplus,
    softsign,
    threshold,
    hardshrink,
    softshrink,
    tanhshrink,
    glu,
    softmax,
    softmax2d,
    log_softmax,
    softmin
  };

  explicit Activation(Kind kind, bool inplace = false, Scalar first = 0, Scalar second = 0);

 private:
  Kind kind_;
  bool inplace_;
  Scalar first_;
  Scalar second_;
};

}  // namespace detail

class KILN_API ReLU : public detail::Activation {
 public:
  ReLU() : Activation(Kind::relu) {}
  explicit ReLU(bool inplace) : Activation(Kind::relu, inplace) {}
};

class KILN_API ReLU6 : public detail::Activation {
 public:
  explicit ReLU6(bool inplace = false) : Activation(Kind::relu6, inplace) {}
};

class KILN_API LeakyReLU : public detail::Activation {
 public:
  explicit LeakyReLU(double negative_slope = 0.01, bool inplace = false)
      : Activation(Kind::leaky_relu, inplace, negative_slope) {}
};

class KILN_API ELU : public detail::Activation {
 public:
  explicit ELU(double alpha = 1, bool inplace = false) : Activation(Kind::elu, inplace, alpha) {}
};

class KILN_API SELU : public detail::Activation {
 public:
  explicit SELU(bool inplace = false) : Activation(Kind::selu, inplace) {}
};

class KILN_API CELU : public detail::Activation {
 public:
  explicit CELU(double alpha = 1, bool inplace = false) : Activation(Kind::celu, inplace, alpha) {}
};

class KILN_API SiLU : public detail::Activation {
 public:
  explicit SiLU(bool inplace = false) : Activation(Kind::silu, inplace) {}
};

class KILN_API Mish : public detail::Activation {
 public:
  explicit Mish(bool inplace = false) : Activation(Kind::mish, inplace) {}
};

class KILN_API Sigmoid : public detail::Activation {
 public:
  Sigmoid() : Activation(Kind::sigmoid) {}
};

class KILN_API LogSigmoid : public detail::Activation {
 public:
  LogSigmoid() : Activation(Kind::logsigmoid) {}
};

class KILN_API Tanh : public detail::Activation {
 public:
  Tanh() : Activation(Kind::tanh) {}
};

class KILN_API Hardtanh : public detail::Activation {
 public:
  explicit Hardtanh(Scalar min_val = -1.0, Scalar max_val = 1.0, bool inplace = false)
      : Activation(Kind::hardtanh, inplace, min_val, max_val) {}
};

class KILN_API Hardsigmoid : public detail::Activation {
 public:
  explicit Hardsigmoid(bool inplace = false) : Activation(Kind::hardsigmoid, inplace) {}
};

class KILN_API Hardswish : public detail::Activation {
 public:
  explicit Hardswish(bool inplace = false) : Activation(Kind::hardswish, inplace) {}
};

class KILN_API Softplus : public detail::Activation {
 public:
  explicit Softplus(double beta = 1, double threshold = 20)
      : Activation(Kind::softplus, false, beta, threshold) {}
};

class KILN_API Softsign : public detail::Activation {
 public:
  Softsign() : Activation(Kind::softsign) {}
};

class KILN_API Threshold : public detail::Activation {
 public:
  Threshold(Scalar threshold, Scalar value, bool inplace = false)
      : Activation(Kind::threshold, inplace, threshold, value) {}
};

class KILN_API Hardshrink : public detail::Activation {
 public:
  explicit Hardshrink(double lambd = 0.5) : Activation(Kind::hardshrink, false, lambd) {}
};

class KILN_API Softshrink : public detail::Activation {
 public:
  explicit Softshrink(double lambd = 0.5) : Activation(Kind::softshrink, false, lambd) {}
};

class KILN_API Tanhshrink : public detail::Activation {
 public:
  Tanhshrink() : Activation(Kind::tanhshrink) {}
};

class KILN_API GLU : public detail::Activation {
 public:
  explicit GLU(std::int64_t dim = -1) : Activation(Kind::glu, false, dim) {}
};

class KILN_API Softmax : public detail::Activation {
 public:
  explicit Softmax(std::int64_t dim) : Activation(Kind::softmax, false, dim) {}
};

/// Over the channels of [N, C, H, W] or [C, H, W].
class KILN_API Softmax2d : public detail::Activation {
 public:
  Softmax2d() : Activation(Kind::softmax2d) {}
};

class KILN_API LogSoftmax : public detail::Activation {
 public:
  explicit LogSoftmax(std::int64_t dim) : Activation(Kind::log_softmax, false, dim) {}
};

class KILN_API Softmin : public detail::Activation {
 public:
  explicit Softmin(std::int64_t dim) : Activation(Kind::softmin, false, dim) {}
};

class KILN_API GELU : public Layer {
 public:
  using Options = GeluOptions;

  explicit GELU(const Options& options = {});

  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;

 private:
  std::string_view approximate_;
};

/// Learns one slope for all channels, or one for each.
class KILN_API PReLU : public Layer {
 public:
  explicit PReLU(std::int64_t num_parameters = 1, double init = 0.25);

  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;

  Tensor& weight;
};

}  // namespace kiln::nn
