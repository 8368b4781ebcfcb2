#pragma once

// What the files of layers share: checks of arguments, initial values, and Python's way of printing.
//
// Constructors and printing are marked cold in those files, so that they are compiled for size.

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "core/errors.h"
#include "kiln/tensor.h"

namespace kiln::nn {

/// Returns `size`, which must not be negative.
std::int64_t checked_size(OpName op, std::string_view name, std::int64_t size);
std::int64_t checked_positive(OpName op, std::string_view name, std::int64_t size);
/// One size for each axis, from that many or from one for all.
Dims checked_axes(OpName op, std::string_view name, const Dims& sizes, int axes, std::int64_t least);
/// The literal that equals `value`, which a layer can keep after the user's text is gone.
std::string_view checked_choice(OpName op, std::string_view name, std::string_view value,
                                std::initializer_list<const char*> choices);

/// PyTorch's default for most weights and biases. It requires grad.
Tensor uniform_for_fan_in(const Dims& shape, std::int64_t fan_in);
// A scale and a shift to learn, which are undefined unless wanted.
Tensor ones_if(bool is_wanted, const Dims& shape);
Tensor zeros_if(bool is_wanted, const Dims& shape);

inline const char* python_bool(bool value) { return value ? "True" : "False"; }
/// "2.0", "1e-05" or "None".
std::string python_float(std::optional<double> value);
/// "(2, 3)" or "(2,)".
std::string python_tuple(const Dims& values);
/// "3" or "(3, 2)", as it was given.
std::string python_size(const Dims& values);

}  // namespace kiln::nn
