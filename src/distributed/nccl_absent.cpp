// For a build without nccl.h.

#include "distributed/transport.h"
#include "kiln/error.h"

namespace kiln::distributed {

void open_nccl() {
  throw Error("kiln-distributed was built without NCCL; put nccl.h beside cuda.h and build again");
}

NcclId new_nccl_id() {
  open_nccl();
  return {};
}

std::unique_ptr<Transport> join_nccl(int /*rank*/, int /*size*/, const NcclId& /*id*/, Device /*device*/,
                                     double /*timeout*/) {
  open_nccl();
  return nullptr;
}

}  // namespace kiln::distributed
