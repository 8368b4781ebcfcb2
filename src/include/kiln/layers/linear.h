#pragma once

// Layers that are products of vectors.

#include <cstdint>
#include <string>

#include "kiln/matmul.h"
#include "kiln/module.h"

namespace kiln::nn {

class KILN_API Linear : public Layer {
 public:
  struct Options {
    bool bias = true;
  };

  Linear(std::int64_t in_features, std::int64_t out_features) : Linear(in_features, out_features, {}) {}
  Linear(std::int64_t in_features, std::int64_t out_features, const Options& options);

  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;

  Tensor& weight;
  Tensor& bias;
};

class KILN_API Bilinear : public Module {
 public:
  using Options = Linear::Options;

  Bilinear(std::int64_t in1_features, std::int64_t in2_features, std::int64_t out_features,
           const Options& options = {});

  Tensor forward(const Tensor& input1, const Tensor& input2) const {
    return functional::bilinear(input1, input2, weight, bias);
  }
  Tensor operator()(const Tensor& input1, const Tensor& input2) const { return forward(input1, input2); }
  std::string extra_repr() const override;

  Tensor& weight;
  Tensor& bias;
};

class KILN_API CosineSimilarity : public Module {
 public:
  explicit CosineSimilarity(std::int64_t dim = 1, double eps = 1e-8) : dim_(dim), eps_(eps) {}

  Tensor forward(const Tensor& x1, const Tensor& x2) const {
    return functional::cosine_similarity(x1, x2, dim_, eps_);
  }
  Tensor operator()(const Tensor& x1, const Tensor& x2) const { return forward(x1, x2); }

 private:
  std::int64_t dim_;
  double eps_;
};

}  // namespace kiln::nn
