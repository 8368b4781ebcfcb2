#pragma once

#include "common.h"

namespace kiln::templates {

enum ScanPass : i64 { total_chunks, scan_totals, scan_chunks };  // NOLINT(performance-enum-size)

struct ScanArguments {
  ScanPass pass;
  i64 outer;
  i64 length;
  i64 inner;
  i64 chunk_length;
  i64 chunks;
  // GPU threads for each chunk of a row.
  i64 group;
};

}  // namespace kiln::templates
