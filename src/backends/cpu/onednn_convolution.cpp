#include "backends/convolution.h"

namespace kiln::backend::cpu {

bool submit_convolution(Stream& /*stream*/, const Convolution& /*convolution*/,
                        const ConvolutionData& /*data*/) {
  return false;
}

}  // namespace kiln::backend::cpu
