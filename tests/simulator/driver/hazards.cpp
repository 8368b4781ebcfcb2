#include "driver/hazards.h"

#include <unistd.h>

#include <cstdio>
#include <utility>

#include "driver/state.h"

namespace sim {
namespace {

uint64_t hazards_not_taken = 0;

/// Runs after the program's own static destructors.
[[gnu::destructor]] void fail_on_hazards() {
  if (hazards_not_taken == 0 || driver().forked || driver().hazard_exit_code == 0) return;
  std::fprintf(stderr, "CUDA simulator: launches with a race or a read of unwritten memory: %s\n",
               std::to_string(hazards_not_taken).c_str());
  std::fflush(nullptr);
  _exit(driver().hazard_exit_code);
}

}  // namespace

void report_hazard(const std::string& kernel, const std::string& text) {
  ++hazards_not_taken;
  // A loop would repeat one line thousands of times.
  static auto& printed = *new std::set<std::string>;
  const bool was_quiet = driver().quiet;
  driver().quiet = was_quiet || !printed.insert(kernel).second;
  report(fmt::format("{} of kernel {}", text, kernel));
  driver().quiet = was_quiet;
}

}  // namespace sim

uint64_t kiln_sim_take_hazards() {
  const std::lock_guard lock(sim::driver().mutex);
  return std::exchange(sim::hazards_not_taken, 0);
}
