#pragma once

#include "common.h"

namespace kiln::templates {

// Elementwise work on the result of a product or a convolution on the CPU, done while each block is still in
// the cache. The result is seen as one matrix: its columns are the last dimension in memory, and its rows are
// all the others.
//
// The kernel calls `apply` exactly once for each element, from the thread that stored its final value, and
// never reads that element again. A call costs some tens of nanoseconds and each row of it a few, so blocks
// should have thousands of elements, in rows of 64 or more where the result has them.
struct Epilogue {
  // Null when there is none.
  void (*apply)(const void* work, i64 row, i64 rows, i64 column, i64 columns);
  const void* work;
};

}  // namespace kiln::templates
