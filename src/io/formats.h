#pragma once

#include <string>

#include "io/input.h"
#include "kiln/io.h"

namespace kiln::io {

Tensor read_npy(const Input& input, const LoadOptions& options);
void write_npy(const Tensor& tensor, const std::string& path);

NamedTensors read_npz(const Input& input, const LoadOptions& options);

NamedTensors read_safetensors(const Input& input, const LoadOptions& options);
Metadata read_safetensors_metadata(const Input& input);
void write_safetensors(const NamedTensors& tensors, const std::string& path, const Metadata& metadata);

}  // namespace kiln::io
