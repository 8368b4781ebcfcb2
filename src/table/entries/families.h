#pragma once

// Each family of the table has a file in this folder.

#include <span>

#include "kiln/table.h"

namespace kiln::table {

std::span<const Entry> creation_entries();
std::span<const Entry> tensor_entries();
std::span<const Entry> views_entries();
std::span<const Entry> copies_entries();
std::span<const Entry> elementwise_entries();
std::span<const Entry> activations_entries();
std::span<const Entry> reductions_entries();
std::span<const Entry> indexing_entries();
std::span<const Entry> products_entries();
std::span<const Entry> convolution_entries();
std::span<const Entry> pooling_entries();
std::span<const Entry> normalization_entries();
std::span<const Entry> attention_entries();
std::span<const Entry> resampling_entries();
std::span<const Entry> recurrent_entries();
std::span<const Entry> losses_entries();
std::span<const Entry> assertions_entries();

}  // namespace kiln::table
