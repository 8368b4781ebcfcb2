#pragma once

// A loop as the epilogue of a product or a convolution. Its kernel is the loop's ordinary strided one, called
// on a block at a time, so the large kernel is compiled once whatever follows it, and the bits are the same.

#include "backends/backend.h"
#include "launch/steps/step.h"

namespace kiln::launch {

class LoopEpilogue {
 public:
  /// The loop is a map over rows and columns that cannot fault. `addresses` has that of each buffer.
  LoopEpilogue(const Loop& loop, std::span<char* const> addresses);

  /// It refers to this object.
  templates::Epilogue for_kernel() const { return {apply, this}; }

 private:
  struct Moving {
    std::int64_t row_bytes;
    std::int64_t column_bytes;
  };

  static void apply(const void* work, std::int64_t row, std::int64_t rows, std::int64_t column,
                    std::int64_t columns);

  backend::CpuKernel kernel_ = nullptr;
  /// The arguments of templates/cpu/map_strided.cpp for the whole matrix.
  std::vector<std::uint64_t> words_;
  std::size_t first_pointer_ = 0;
  std::vector<Moving> operands_;
  /// The matrix's width if each operand's rows follow one another, so that whole rows make one run; else 0.
  std::int64_t joined_columns_ = 0;
};

}  // namespace kiln::launch
