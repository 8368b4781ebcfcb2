#pragma once

// The passes, in the order in which they run. Each is a file in passes/.

#include <span>
#include <string_view>

#include "schedule/plan.h"

namespace kiln::schedule {

void drop_dead_work(Plan& plan);
void drop_repeats(Plan& plan);
void replace_patterns(Plan& plan);
void fold_batch_norms(Plan& plan);
void choose_layouts(Plan& plan);
void avoid_copies(Plan& plan);
void allow_winograd(Plan& plan);
void pack_weights(Plan& plan);
void compute_constants(Plan& plan);
void follow_pieces(Plan& plan);
void fuse_maps(Plan& plan);
void attach_epilogues(Plan& plan);
void fuse_reductions(Plan& plan);
void attach_prologues(Plan& plan);
void save_launches(Plan& plan);
void place_in_arena(Plan& plan);

/// What stands in for `place_in_arena`: each temporary is allocated by itself.
void place_apart(Plan& plan);

struct Pass {
  /// As `KILN_SCHEDULE` names it.
  std::string_view name;
  void (*run)(Plan& plan);
  /// It makes steps that need other kernels than the recorded ones, and no `Plan::apart` can prevent that.
  bool needs_kernels = false;
  /// It only serves `compute_constants`.
  bool needs_constants = false;
  /// It neither moves a step nor follows a value through visible memory.
  bool keeps_order = false;
};

std::span<const Pass> all_passes();

/// A bit for each of `all_passes`.
using PassSet = std::uint32_t;

/// What `KILN_SCHEDULE` or `set_schedule` says. Quick.
PassSet chosen_passes();

}  // namespace kiln::schedule
