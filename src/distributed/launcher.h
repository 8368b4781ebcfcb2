#pragma once

// What mpirun, srun and the user say in the environment.

#include <optional>

namespace kiln::distributed {

struct Launcher {
  /// Whether this process is one of several, or may be, so that MPI must be asked.
  bool needs_mpi = false;
  std::optional<int> size;
};

/// Refuses several Slurm tasks that MPI has no way to join.
Launcher find_launcher();
std::optional<int> launcher_local_rank();

/// `KILN_DISTRIBUTED_TIMEOUT`, or the default.
double default_timeout();

}  // namespace kiln::distributed
