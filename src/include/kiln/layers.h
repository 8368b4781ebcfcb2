#pragma once

// The layers of `torch.nn`, with PyTorch's defaults, initial values and names for their state:
//
//     kiln::nn::Conv2d conv(3, 64, 7, {.stride = 2, .padding = 3, .bias = false});
//
// A layer's tensors are made on the default device, in float32; `to` converts them. One that the options
// leave out is undefined. Layers that differ only in their number of axes share a base whose name ends in Nd,
// so `modules<BatchNormNd>()` finds all three kinds.

#include "kiln/functional.h"
#include "kiln/layers/activations.h"
#include "kiln/layers/attention.h"
#include "kiln/layers/containers.h"
#include "kiln/layers/convolution.h"
#include "kiln/layers/dropout.h"
#include "kiln/layers/embedding.h"
#include "kiln/layers/linear.h"
#include "kiln/layers/normalization.h"
#include "kiln/layers/padding.h"
#include "kiln/layers/pooling.h"
#include "kiln/layers/recurrent.h"
#include "kiln/layers/shapes.h"
#include "kiln/layers/transformer.h"
