#include "schedule/passes.h"

#include <algorithm>
#include <atomic>

#include "jit/settings.h"
#include "kiln/schedule.h"

namespace kiln {
namespace schedule {
namespace {

constexpr Pass pass_list[] = {
    {.name = "dead", .run = drop_dead_work, .keeps_order = true},
    {"repeats", drop_repeats},
    {.name = "patterns", .run = replace_patterns, .needs_kernels = true},
    {.name = "folding", .run = fold_batch_norms, .needs_kernels = true, .needs_constants = true},
    {"layout", choose_layouts},
    {"copies", avoid_copies},
    {.name = "winograd", .run = allow_winograd, .needs_kernels = true},
    {.name = "packing", .run = pack_weights, .needs_kernels = true, .needs_constants = true},
    {.name = "constants", .run = compute_constants, .needs_kernels = true, .needs_constants = true},
    {"pieces", follow_pieces},
    {"fusion", fuse_maps},
    {"epilogues", attach_epilogues},
    {"prologues", attach_prologues},
    {"reductions", fuse_reductions},
    {.name = "launches", .run = save_launches, .needs_kernels = true},
    {.name = "memory", .run = place_in_arena, .keeps_order = true},
};

constexpr PassSet every_pass = (PassSet{1} << std::size(pass_list)) - 1;
constexpr PassSet unread = ~PassSet{0};
constinit std::atomic<PassSet> chosen{unread};

PassSet parse_passes(OpName op, std::string_view text) {
  PassSet passes = every_pass;
  for (const std::string& word : jit::split(text, ',')) {
    const auto* named = std::find_if(std::begin(pass_list), std::end(pass_list),
                                     [&](const Pass& pass) { return pass.name == word.substr(1); });
    if (word == "0" || word == "1") {
      passes = word == "1" ? every_pass : 0;
    } else if (named != std::end(pass_list) && (word[0] == '-' || word[0] == '+')) {
      const PassSet bit = PassSet{1} << (named - pass_list);
      passes = word[0] == '+' ? passes | bit : passes & ~bit;
    } else {
      std::string names;
      for (const Pass& pass : pass_list) names.append(" ").append(pass.name);
      fail(op, "expected 0, 1, -PASS or +PASS, with commas between them, got '{}'; the passes are{}", word,
           names);
    }
  }
  return passes;
}

}  // namespace

std::span<const Pass> all_passes() { return pass_list; }

PassSet chosen_passes() {
  if (PassSet expected = chosen; expected == unread)
    chosen.compare_exchange_strong(expected, parse_passes("KILN_SCHEDULE", jit::variable("KILN_SCHEDULE")));
  return chosen;
}

}  // namespace schedule

void set_schedule(std::string_view passes) {
  schedule::chosen = schedule::parse_passes("set_schedule", passes);
}

std::string get_schedule() {
  const schedule::PassSet passes = schedule::chosen_passes();
  if (passes == 0) return "0";
  std::string text = "1";
  for (const schedule::Pass& pass : schedule::pass_list) {
    if ((passes >> (&pass - schedule::pass_list) & 1) == 0) text.append(",-").append(pass.name);
  }
  return text;
}

}  // namespace kiln
