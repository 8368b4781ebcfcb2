// Uses kiln-distributed, with no header or flag of MPI's or NCCL's.

#include <kiln/creation.h>
#include <kiln/distributed.h>

#include <cstdio>

int main() {
  const auto group = kiln::distributed::ProcessGroup::world();
  std::printf("%d of %d\n", group.all_reduce(kiln::tensor(7)).item<int>(), group.size());
}
