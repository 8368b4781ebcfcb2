#pragma once

// Image files as tensors, through stb and libwebp.

#include <string>

#include "kiln/tensor.h"

namespace kiln::examples {

/// A JPEG, PNG, WebP, BMP or GIF as uint8 [height, width, 3] on the CPU. Grey becomes RGB, what is
/// transparent is laid over white, and a photo is turned upright as its camera recorded. Throws
/// std::runtime_error.
Tensor read_image(const std::string& path);

/// Writes uint8 [height, width] or [height, width, channels]. A file already there is replaced whole or not
/// at all.
void write_png(const std::string& path, const Tensor& image);

}  // namespace kiln::examples
