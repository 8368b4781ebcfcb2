#pragma once

// Padding as layers. `padding` is one number for all sides, or the amounts before and after each axis, from
// the last axis backwards. A negative amount crops.

#include <cstdint>
#include <string>

#include "kiln/module.h"

namespace kiln::nn {

class KILN_API PadNd : public Layer {
 public:
  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;

 protected:
  enum class Mode : std::uint8_t { zeros, constant, reflect, replicate, circular };

  PadNd(const char* name, int axes, Mode mode, const Dims& padding, Scalar value = 0);

 private:
  Mode mode_;
  Dims padding_;
  Scalar value_;
};

class KILN_API ZeroPad1d : public PadNd {
 public:
  explicit ZeroPad1d(const Dims& padding) : PadNd("ZeroPad1d", 1, Mode::zeros, padding) {}
};

class KILN_API ZeroPad2d : public PadNd {
 public:
  explicit ZeroPad2d(const Dims& padding) : PadNd("ZeroPad2d", 2, Mode::zeros, padding) {}
};

class KILN_API ZeroPad3d : public PadNd {
 public:
  explicit ZeroPad3d(const Dims& padding) : PadNd("ZeroPad3d", 3, Mode::zeros, padding) {}
};

class KILN_API ConstantPad1d : public PadNd {
 public:
  ConstantPad1d(const Dims& padding, Scalar value)
      : PadNd("ConstantPad1d", 1, Mode::constant, padding, value) {}
};

class KILN_API ConstantPad2d : public PadNd {
 public:
  ConstantPad2d(const Dims& padding, Scalar value)
      : PadNd("ConstantPad2d", 2, Mode::constant, padding, value) {}
};

class KILN_API ConstantPad3d : public PadNd {
 public:
  ConstantPad3d(const Dims& padding, Scalar value)
      : PadNd("ConstantPad3d", 3, Mode::constant, padding, value) {}
};

class KILN_API ReflectionPad1d : public PadNd {
 public:
  explicit ReflectionPad1d(const Dims& padding) : PadNd("ReflectionPad1d", 1, Mode::reflect, padding) {}
};

class KILN_API ReflectionPad2d : public PadNd {
 public:
  explicit ReflectionPad2d(const Dims& padding) : PadNd("ReflectionPad2d", 2, Mode::reflect, padding) {}
};

class KILN_API ReflectionPad3d : public PadNd {
 public:
  explicit ReflectionPad3d(const Dims& padding) : PadNd("ReflectionPad3d", 3, Mode::reflect, padding) {}
};

class KILN_API ReplicationPad1d : public PadNd {
 public:
  explicit ReplicationPad1d(const Dims& padding) : PadNd("ReplicationPad1d", 1, Mode::replicate, padding) {}
};

class KILN_API ReplicationPad2d : public PadNd {
 public:
  explicit ReplicationPad2d(const Dims& padding) : PadNd("ReplicationPad2d", 2, Mode::replicate, padding) {}
};

class KILN_API ReplicationPad3d : public PadNd {
 public:
  explicit ReplicationPad3d(const Dims& padding) : PadNd("ReplicationPad3d", 3, Mode::replicate, padding) {}
};

class KILN_API CircularPad1d : public PadNd {
 public:
  explicit CircularPad1d(const Dims& padding) : PadNd("CircularPad1d", 1, Mode::circular, padding) {}
};

class KILN_API CircularPad2d : public PadNd {
 public:
  explicit CircularPad2d(const Dims& padding) : PadNd("CircularPad2d", 2, Mode::circular, padding) {}
};

class KILN_API CircularPad3d : public PadNd {
 public:
  explicit CircularPad3d(const Dims& padding) : PadNd("CircularPad3d", 3, Mode::circular, padding) {}
};

}  // namespace kiln::nn
