#pragma once

// The library under measurement. Every source here that includes this is compiled once for each, so both do
// the same work.

#ifdef BENCHMARK_LIBTORCH
#include <torch/torch.h>
namespace lib = torch;
#else
#include <kiln/kiln.h>
namespace lib = kiln;
#endif
