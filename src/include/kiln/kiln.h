#pragma once

// The whole public API, except kiln-distributed and what extension.h offers to such libraries.

#include <ostream>

#include "kiln/autograd.h"
#include "kiln/batch_norm.h"
#include "kiln/bundle.h"
#include "kiln/convolution.h"
#include "kiln/creation.h"
#include "kiln/cudnn.h"
#include "kiln/device.h"
#include "kiln/dlpack.h"
#include "kiln/elementwise.h"
#include "kiln/error.h"
#include "kiln/functional.h"
#include "kiln/fuse.h"
#include "kiln/graph.h"
#include "kiln/index.h"
#include "kiln/indexing.h"
#include "kiln/inspect.h"
#include "kiln/io.h"
#include "kiln/kernel.h"
#include "kiln/matmul.h"
#include "kiln/memory.h"
#include "kiln/nn.h"
#include "kiln/pooling.h"
#include "kiln/reductions.h"
#include "kiln/registry.h"
#include "kiln/settings.h"
#include "kiln/shapes.h"
#include "kiln/stream.h"
#include "kiln/tensor.h"
