#include "launch/convolution.h"

namespace kiln::launch {

Geometry cuda_convolution_geometry(const backend::Convolution& /*convolution*/) { return {}; }

}  // namespace kiln::launch
