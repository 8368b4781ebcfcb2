// For a build without mpi.h.

#include "distributed/transport.h"
#include "kiln/error.h"

namespace kiln::distributed {

MpiMember join_mpi_world(double /*timeout*/) {
  throw Error("kiln-distributed was built without MPI; install it (Debian: libopenmpi-dev) and build again");
}

MpiMember join_mpi_communicator(const void* /*communicator*/, std::size_t /*bytes*/, double timeout) {
  return join_mpi_world(timeout);
}

}  // namespace kiln::distributed
