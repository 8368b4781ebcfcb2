// Convolutions in a build without cuDNN's header: the templates serve them all.

#include "backends/convolution.h"

namespace kiln::backend::cuda {

bool submit_convolution(Stream& /*stream*/, const Convolution& /*convolution*/,
                        const ConvolutionData& /*data*/) {
  return false;
}

}  // namespace kiln::backend::cuda
