#pragma once

// Building and training networks.

#include "kiln/batch_norm.h"
#include "kiln/checkpoint.h"
#include "kiln/init.h"
#include "kiln/layers.h"
#include "kiln/module.h"
#include "kiln/optim.h"
