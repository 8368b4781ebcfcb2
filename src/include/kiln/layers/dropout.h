#pragma once

// Dropout as layers. They do nothing in eval mode.

#include <string>

#include "kiln/module.h"

namespace kiln::nn {

class KILN_API DropoutNd : public Layer {
 public:
  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;

 protected:
  /// With no axes it drops single elements.
  DropoutNd(const char* name, int axes, double p, bool inplace);

 private:
  const char* name_;
  int axes_;
  double p_;
  bool inplace_;
};

class KILN_API Dropout : public DropoutNd {
 public:
  explicit Dropout(double p = 0.5, bool inplace = false) : DropoutNd("Dropout", 0, p, inplace) {}
};

// These drop whole channels. As in PyTorch, Dropout2d alone always takes the first dimension for the batch.

class KILN_API Dropout1d : public DropoutNd {
 public:
  explicit Dropout1d(double p = 0.5, bool inplace = false) : DropoutNd("Dropout1d", 1, p, inplace) {}
};

class KILN_API Dropout2d : public DropoutNd {
 public:
  explicit Dropout2d(double p = 0.5, bool inplace = false) : DropoutNd("Dropout2d", 2, p, inplace) {}
};

class KILN_API Dropout3d : public DropoutNd {
 public:
  explicit Dropout3d(double p = 0.5, bool inplace = false) : DropoutNd("Dropout3d", 3, p, inplace) {}
};

}  // namespace kiln::nn
