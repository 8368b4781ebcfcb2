#include "distributed/launcher.h"

#include <charconv>
#include <cstdlib>
#include <initializer_list>
#include <string_view>

#include "core/errors.h"

namespace kiln::distributed {
namespace {

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

template <class Number>
std::optional<Number> parse(std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

/// The value of the first of these variables that is set.
std::optional<int> first_number(std::initializer_list<const char*> names, int least) {
  for (const char* name : names) {
    const std::string_view text = variable(name);
    if (text.empty()) continue;
    const std::optional<int> number = parse<int>(text);
    if (!number || *number < least) fail(name, "expected a whole number from {}, got '{}'", least, text);
    return number;
  }
  return std::nullopt;
}

}  // namespace

// In both lists mpirun's variables come first: inside an allocation, Slurm's describe the daemons of mpirun.

Launcher find_launcher() {
  if (const std::optional<int> size = first_number({"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}, 1))
    return {*size > 1, size};
  const bool has_server = !variable("PMIX_RANK").empty() || !variable("PMI_RANK").empty();
  // SLURM_NTASKS is also set in a batch script, whose own process is not one of the tasks.
  const std::optional<int> tasks = first_number({"SLURM_STEP_NUM_TASKS"}, 1);
  if (!tasks) return {has_server, std::nullopt};
  if (*tasks > 1 && !has_server) {
    fail("SLURM_STEP_NUM_TASKS", "srun started {} tasks that MPI cannot join; use srun --mpi=pmix, or mpirun",
         *tasks);
  }
  return {*tasks > 1, tasks};
}

std::optional<int> launcher_local_rank() {
  return first_number({"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"}, 0);
}

double default_timeout() {
  constexpr const char* name = "KILN_DISTRIBUTED_TIMEOUT";
  const std::string_view text = variable(name);
  if (text.empty()) return 600;
  const std::optional<double> seconds = parse<double>(text);
  if (!seconds || !(*seconds > 0)) fail(name, "expected a positive number of seconds, got '{}'", text);
  return *seconds;
}

}  // namespace kiln::distributed
