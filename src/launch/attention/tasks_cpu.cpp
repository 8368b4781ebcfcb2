// How attention is cut into tasks on the CPU. No result depends on the number of threads.

#include <algorithm>

#include "launch/attention/work.h"

namespace kiln::launch {
namespace {

using templates::AttentionArguments;
using templates::AttentionPass;
using templates::cpu_attention_keys;
using templates::cpu_attention_rows;

/// When decoding, keys are split until there are this many tasks.
constexpr std::int64_t decoding_tasks = 12;
constexpr std::int64_t decoding_rows = 16;
constexpr std::int64_t long_sequence = 768;
constexpr std::int64_t blocks_per_thread = 3;
constexpr std::int64_t keys_of_a_part = std::int64_t{4} * cpu_attention_keys;
/// The products of a backward task that sums all gradients, and of two tasks that share them out.
constexpr std::int64_t products_together = 5;
constexpr std::int64_t products_apart = 7;

std::int64_t in_whole_steps(std::int64_t size) {
  return divide_up(size, templates::cpu_attention_width_step) * templates::cpu_attention_width_step;
}

/// Sixteen multiplications a cycle, and about four rows' worth to read the keys and the values.
double forward_cycles(const AttentionWork& work) {
  const AttentionArguments& a = work.arguments;
  const double scores = static_cast<double>(work.heads()) * static_cast<double>(a.rows + 4) *
                        static_cast<double>(std::min(a.keys, a.rows + a.lead) + 16);
  return scores * static_cast<double>(a.key_width + a.value_width + 16) / 16;
}

/// Gives each thread a slot in the scratch, after `shared` elements, and runs the pass.
void run_with_slots(AttentionWork& work, const Definition& definition, AttentionPass pass,
                    const Geometry& geometry, std::int64_t shared) {
  AttentionArguments& a = work.arguments;
  // At most three blocks of rows, a tile of keys and the keys' sums at each width, and two tiles of scores.
  const std::int64_t lines = 3 * a.rows_per_block + cpu_attention_keys + a.keys_per_task;
  a.slot_size = templates::cpu_attention_slot_header +
                lines * (in_whole_steps(a.key_width) + in_whole_steps(a.value_width)) +
                std::int64_t{2} * cpu_attention_keys * templates::cpu_attention_pitch;
  a.slots = std::min<std::int64_t>(geometry.tasks, cpu_threads_for(geometry.cycles));
  a.first_slot = in_whole_steps(shared);
  work.allocate_scratch(a.first_slot + a.slots * a.slot_size);
  if (a.slots > 1) work.run(definition, AttentionPass::free_slots, {});
  work.run(definition, pass, geometry);
}

void run_forward_tasks(AttentionWork& work) {
  AttentionArguments& a = work.arguments;
  // Each block reads all its keys, which for a long sequence come from beyond the core's own caches.
  const bool has_long_blocks =
      a.keys >= long_sequence && work.heads() * (a.rows / templates::cpu_attention_long_rows) >=
                                     blocks_per_thread * backend::cpu_threads();
  a.rows_per_block = has_long_blocks ? templates::cpu_attention_long_rows : cpu_attention_rows;
  const std::int64_t blocks = work.heads() * divide_up(a.rows, a.rows_per_block);
  const std::int64_t partials =
      a.rows <= decoding_rows ? work.split_keys(blocks, decoding_tasks, cpu_attention_keys) : 0;
  run_with_slots(work, attention_definition, AttentionPass::attend,
                 {.tasks = blocks * a.splits, .cycles = forward_cycles(work)}, partials);
  if (a.splits == 1) return;
  work.run(attention_definition, AttentionPass::join_splits,
           {.tasks = work.heads() * a.rows, .cycles = static_cast<double>(partials)});
}

void run_backward_tasks(AttentionWork& work) {
  AttentionArguments& a = work.arguments;
  const double cycles = forward_cycles(work) * products_together / 2;
  const std::int64_t threads = cpu_threads_for(cycles);
  const bool is_together =
      divide_up(work.heads(), threads) * threads * products_together <= work.heads() * products_apart;
  a.rows_per_block = cpu_attention_rows;
  a.keys_per_task = is_together ? a.keys : keys_of_a_part;
  const std::int64_t parts =
      is_together ? 1 : divide_up(a.keys, keys_of_a_part) + divide_up(a.rows, cpu_attention_rows);
  run_with_slots(work, attention_backward_definition,
                 is_together ? AttentionPass::gradients_together : AttentionPass::gradients_apart,
                 {.tasks = work.heads() * parts, .cycles = cycles}, 0);
}

}  // namespace

void run_attention_on_cpu(AttentionWork& work) {
  if (work.is_backward()) return run_backward_tasks(work);
  run_forward_tasks(work);
}

}  // namespace kiln::launch
