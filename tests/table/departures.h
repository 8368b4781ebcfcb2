#pragma once

// Where an operation rightly departs from what the sweeps assume of all others.

#include "table/sample.h"

namespace kiln::test {

enum class Departure : std::uint8_t {
  needs_gpu,
  leaves_result_unset,
  /// Its result, or whether it has one, depends on how the elements are stored.
  reads_layout,
  /// Of a parameter, which the operation updates.
  writes_argument,
  /// Of a parameter that the result depends on, where PyTorch has no gradient either.
  has_no_gradient,
};

bool departs(Departure departure, const Sample& sample, std::string_view parameter = {});

}  // namespace kiln::test
