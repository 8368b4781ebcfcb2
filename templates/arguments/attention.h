#pragma once

#include "common.h"

namespace kiln::templates {

// Note [Attention's rows]: the query heads that share a key head are one matrix, whose row
// `query * group + member` is that query of the group's head `member`. So a key is read once for its whole
// group, and a causal mask still grows from each row to the next.

struct AttentionSteps {
  i64 batch;
  i64 head;
  i64 row;
  i64 column;
};

enum class MaskKind : i64 { none, boolean, like_query, float32 };

enum class AttentionPass : i64 {
  // Forward.
  attend,
  join_splits,
  // Backward. A GPU takes two launches, and the CPU's one launch has tasks of both kinds, or tasks that do
  // both.
  query_gradient,
  key_gradients,
  gradients_apart,
  gradients_together,
  // On the CPU, before either.
  free_slots,
};

// Bits for the optional results.
constexpr i64 gives_statistics = 1;
constexpr i64 gives_logsumexp = 2;
constexpr i64 gives_query_gradient = 4;
constexpr i64 gives_key_gradient = 8;
constexpr i64 gives_value_gradient = 16;
constexpr i64 gives_mask_gradient = 32;

// A warp joins a row's splits with a lane for each.
constexpr int most_key_splits = 32;

// What the CPU works on at once. Its scratch has widths in whole steps.
constexpr int cpu_attention_rows = 128;
constexpr int cpu_attention_long_rows = 384;
constexpr int cpu_attention_keys = 96;
constexpr int cpu_attention_pitch = cpu_attention_rows + 16;
constexpr int cpu_attention_width_step = 32;
// Elements before a slot's buffers, where a flag says whether it is taken.
constexpr int cpu_attention_slot_header = 32;

struct AttentionArguments {
  AttentionPass pass;
  i64 batch;
  i64 key_heads;
  i64 group;
  // A row's query is `row * group_multiplier >> group_shift`.
  i64 group_multiplier;
  i64 group_shift;
  i64 rows;
  i64 keys;
  i64 key_width;
  i64 value_width;
  // Query i sees the keys up to i + lead.
  i64 lead;
  MaskKind mask_kind;
  // A weight is dropped when its 32 random bits are less than this.
  i64 drop_below;
  // Added to the words in the tables.
  i64 seed;
  i64 offset;
  i64 gives;
  // Forward, split s takes every `splits`-th tile of keys from tile s on, so that the visible start of a
  // cache is shared out evenly.
  i64 splits;
  // CPU only: the threads' buffers in the scratch, the rows of a block, and the keys whose gradients one task
  // sums.
  i64 slots;
  i64 slot_size;
  i64 first_slot;
  i64 rows_per_block;
  i64 keys_per_task;

  AttentionSteps query;
  AttentionSteps key;
  AttentionSteps value;
  AttentionSteps mask;
  AttentionSteps output;
  AttentionSteps statistics;
  AttentionSteps logsumexp;
  AttentionSteps output_gradient;
  AttentionSteps query_gradient;
  AttentionSteps key_gradient;
  AttentionSteps value_gradient;
  AttentionSteps mask_gradient;
};

}  // namespace kiln::templates
