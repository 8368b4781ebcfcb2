#pragma once

#include "common.h"

namespace kiln::templates {

// As many as fit into a launch.
constexpr int max_copies = 40;
constexpr int max_copy_axes = 3;
// A block copies this many times the widest piece that the layouts allow.
constexpr int block_pieces = 1024;

// Runs of dense bytes, along axes that are listed fastest first. Everything is in bytes. The small fields
// leave room for more copies.
struct CopyEntry {
  i64 target_offset;
  i64 source_offset;
  unsigned blocks_end;
  unsigned char target_table;
  unsigned char source_table;
  unsigned char rank;
  // A power of two, up to 16, that divides the run and the strides.
  unsigned char widest;
  unsigned bytes;
  unsigned run;
  struct {
    unsigned size;
    unsigned target_stride;
    unsigned source_stride;
  } axes[max_copy_axes];
};

struct CopyArguments {
  i64 count;
  CopyEntry entries[max_copies];
};

}  // namespace kiln::templates
