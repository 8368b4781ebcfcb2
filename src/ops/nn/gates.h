#pragma once

// All of a recurrent step but its matrix products, as one kernel each way. Gates are [N, count * H], in
// PyTorch's order, and states [N, H]. The caller has checked them.

#include "kiln/recurrent.h"

namespace kiln::ops {

LstmState lstm_gates(const Tensor& gates, const Tensor& cell);
Tensor gru_gates(const Tensor& from_input, const Tensor& from_hidden, const Tensor& hidden);

}  // namespace kiln::ops
