#pragma once

// Building and training networks.

#include "kiln/activation_checkpoint.h"
#include "kiln/batch_norm.h"
#include "kiln/checkpoint.h"
#include "kiln/clip_grad.h"
#include "kiln/custom_optimizer.h"
#include "kiln/grad_scaler.h"
#include "kiln/init.h"
#include "kiln/layers.h"
#include "kiln/lr_scheduler.h"
#include "kiln/module.h"
#include "kiln/optim.h"
