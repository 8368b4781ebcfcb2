#pragma once

// MPI, opened at run time, and its life in this process.

#include <mpi.h>

namespace kiln::distributed {

/// Opens the library on first use. Throws if it is missing, or lacks the name.
void* mpi_symbol(const char* name);

// Open MPI's constants, such as MPI_COMM_WORLD, are the addresses of objects in its library.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type and a name
#ifdef OMPI_PREDEFINED_GLOBAL
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, global) static_cast<type>(::kiln::distributed::mpi_symbol(#global))
#endif
#define KILN_MPI_FUNCTION(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(mpi_symbol(#name))
// NOLINTEND(bugprone-macro-parentheses)

struct Mpi {
  MPI_Comm world = MPI_COMM_WORLD;
  MPI_Comm no_communicator = MPI_COMM_NULL;
  MPI_Datatype byte = MPI_BYTE;
  MPI_Errhandler errors_return = MPI_ERRORS_RETURN;

  KILN_MPI_FUNCTION(MPI_Comm_idup);
  KILN_MPI_FUNCTION(MPI_Comm_rank);
  KILN_MPI_FUNCTION(MPI_Comm_set_errhandler);
  KILN_MPI_FUNCTION(MPI_Comm_size);
  KILN_MPI_FUNCTION(MPI_Comm_test_inter);
  KILN_MPI_FUNCTION(MPI_Error_string);
  KILN_MPI_FUNCTION(MPI_Finalize);
  KILN_MPI_FUNCTION(MPI_Finalized);
  KILN_MPI_FUNCTION(MPI_Ibcast);
  KILN_MPI_FUNCTION(MPI_Init_thread);
  KILN_MPI_FUNCTION(MPI_Initialized);
  KILN_MPI_FUNCTION(MPI_Irecv);
  KILN_MPI_FUNCTION(MPI_Isend);
  KILN_MPI_FUNCTION(MPI_Request_free);
  KILN_MPI_FUNCTION(MPI_Test);
};

const Mpi& mpi();

/// Throws MPI's own words for a code other than success.
void check_mpi(int code);

/// Whether MPI has been initialised and not yet finalised.
bool is_mpi_running();

/// Initialises MPI unless the host has, and then finalises it when the process exits with status 0.
void start_mpi(double timeout);

/// MPI_Finalize waits for all ranks without a limit. A process that skips it has mpirun end the whole job.
void skip_mpi_finalize();
/// After so long, a process that is exiting gives up on MPI_Finalize, and says so.
void set_mpi_finalize_timeout(double seconds);

}  // namespace kiln::distributed
