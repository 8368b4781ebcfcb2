#pragma once

// The tensors of a model's parameters, buffers and constants.

#include "core/tensor_impl.h"
#include "model/archive.h"
#include "model/program.h"

namespace kiln::model {

/// Gives the program the options' dtypes, and returns a tensor for each of its state. Tied weights are one
/// tensor, and views of one storage stay so. Throws `Damage`.
std::vector<Tensor> read_state(const Archive& archive, Program& program, const ModelOptions& options,
                               Device device);

/// Lets the system take back the pages of a weight that is as the model's file has it. They return if it is
/// read.
void drop_file_pages(const Storage& storage);

}  // namespace kiln::model
