// What the convolution templates share. Their tables are dense and channels-last; t0 and t1 are read, and t2
// is written:
//
//   forward          input,           weight, output
//   input gradient   output gradient, weight, input gradient
//   weight gradient  output gradient, input,  weight gradient
//
// t3 is the bias, but for a GPU's weight gradient, where it is scratch memory. On the CPU that is t4.
#include "arguments/convolution.h"
#include "sums.h"

using Arguments = WithContext<ConvolutionArguments>;
