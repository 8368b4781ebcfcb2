// Random programs give the same answers with a schedule as without. See Note [Skeletons].
//
// KILN_TEST_PROGRAMS is how many to run, from the number KILN_TEST_FIRST_PROGRAM on. They take turns among
// KILN_TEST_SKELETONS skeletons. KILN_TEST_SEED gives other skeletons and other programs.

#include <algorithm>
#include <cstdlib>
#include <map>

#include "schedule/programs/draft.h"
#include "schedule/trial.h"
#include "support/schedule.h"

namespace kiln::test {
namespace {

int setting(const char* name, int usual) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoi(text) : usual;
}

double tolerance_for(const Program& program) {
  const auto is_half = [](const Geometry& each) { return each.dtype == float16 || each.dtype == bfloat16; };
  return std::any_of(program.geometries.begin(), program.geometries.end(), is_half) ? 2e-2 : 1e-3;
}

/// In how many programs each pass has changed something.
using Counts = std::map<std::string, int>;

/// Returns what is wrong, if anything is.
std::string check_program(const RandomProgram& program, Counts& counts) {
  const Trial trial(program, program.is_for_model ? As::model : As::graph);
  if (trial.error().empty() == program.has_fault) return "eagerly, the error '" + trial.error() + "'";
  const std::string exact_here = std::string(exact_passes) + (on_cuda() ? ",-epilogues" : "");
  std::map<std::string, bool> has_fired;
  for (const std::string& passes : {exact_here, std::string("1")}) {
    const Verdict verdict = trial.run(passes, passes == "1" ? tolerance_for(program) : 0);
    if (!verdict.problem.empty()) return verdict.problem;
    for (const auto& [pass, changes] : verdict.changes) has_fired[pass] |= changes != 0;
  }
  for (const auto& [pass, fired] : has_fired) counts[pass] += fired ? 1 : 0;
  return {};
}

TEST_CASE("random programs give eager answers as graphs and as models, and every pass has a part") {
  const int short_skeletons = static_cast<int>(rich_fragments().size());
  const int skeletons = setting("KILN_TEST_SKELETONS", short_skeletons);
  const int first = setting("KILN_TEST_FIRST_PROGRAM", 0);
  const int count = setting("KILN_TEST_PROGRAMS", 10 * short_skeletons);
  const auto seed = static_cast<std::uint64_t>(setting("KILN_TEST_SEED", 1));
  Counts counts;
  int models = 0;
  int failures = 0;
  for (int number = first; number < first + count && failures < 10; ++number) {
    // Each layout has kernels of its own otherwise.
    std::optional<GeneralKernelsGuard> general;
    if (number % 997 != 996) general.emplace();
    INFO("program " << number);
    const RandomProgram program = random_program({seed, number % skeletons, number});
    models += program.is_for_model ? 1 : 0;
    const std::string problem = check_program(program, counts);
    failures += problem.empty() ? 0 : 1;
    report(problem.empty() ? ""
                           : problem + (program.is_for_model ? "\nas a model:\n" : "\n") + program.listing());
  }

  std::string summary = std::to_string(count) + " programs of " + std::to_string(std::min(count, skeletons)) +
                        " skeletons, " + std::to_string(models) + " as models, " +
                        std::to_string(kernel_stats().compiled + kernel_stats().from_disk) +
                        " kernels; each pass changed:";
  for (const auto& [pass, programs] : counts) summary += " " + pass + " " + std::to_string(programs);
  if (std::getenv("KILN_TEST_PROGRAMS") != nullptr) MESSAGE(summary);
  // Too few say nothing of shares.
  if (count < 10 * short_skeletons) return;
  INFO(summary);
  CHECK(counts.contains("folding"));
  for (const auto& [pass, programs] : counts) {
    const bool is_for_another_device =
        on_cuda() ? pass == "packing" || pass == "winograd" : pass == "launches";
    report(programs * 20 >= count || is_for_another_device ? "" : pass + " has too small a share");
  }
}

}  // namespace
}  // namespace kiln::test
