// A thread takes a group of one row at a time.
#include "quantise.h"

extern "C" __global__ void KILN_ENTRY(const __grid_constant__ Arguments args) {
  const i64 count = (args.n + quantised_panel - 1) / quantised_panel * quantised_panel *
                    ((args.k + quantised_group - 1) / quantised_group);
  for (i64 index = i64(blockIdx.x) * block_threads + threadIdx.x; index < count;
       index += i64(gridDim.x) * block_threads)
    quantise_group(args, index);
}
