// A host that links MPI, runs it on one thread, and gives kiln halves of its four ranks.

#include <mpi.h>

#include <iostream>

#include "kiln/distributed.h"
#include "kiln/kiln.h"

using kiln::distributed::ProcessGroup;

namespace {

std::string refusal(MPI_Comm communicator) {
  try {
    ProcessGroup::from_mpi(communicator);
    return "accepted\n";
  } catch (const kiln::Error& error) {
    return std::string(error.what()) + '\n';
  }
}

}  // namespace

int main(int argc, char** argv) {
  std::string report = refusal(MPI_COMM_WORLD);
  MPI_Init(&argc, &argv);
  report += refusal(MPI_COMM_NULL);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);

  // This would take kiln's messages if they used the host's communicator.
  int message = 0;
  MPI_Request listening = MPI_REQUEST_NULL;
  MPI_Irecv(&message, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, half, &listening);
  const ProcessGroup group = ProcessGroup::from_mpi(half);
  const int sum = group.all_reduce(kiln::tensor(rank)).item<int>();
  const int total = ProcessGroup::world().all_reduce(kiln::tensor(rank)).item<int>();
  MPI_Send(&rank, 1, MPI_INT, 1 - group.rank(), 0, half);
  MPI_Wait(&listening, MPI_STATUS_IGNORE);

  report += std::to_string(rank) + " is rank " + std::to_string(group.rank()) + " of " +
            std::to_string(group.size()) + ", sum " + std::to_string(sum) + " of " + std::to_string(total) +
            ", heard " + std::to_string(message);
  std::cout << report + '\n';
  MPI_Comm_free(&half);
  // The group outlives MPI.
  MPI_Finalize();
}
