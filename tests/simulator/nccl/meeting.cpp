#include "meeting.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <stdexcept>

namespace sim::nccl {
namespace {

constexpr std::size_t shared_bytes = sizeof(Seat) * max_ranks;

}  // namespace

Meeting::Meeting(std::string name, int own_rank, int ranks, int device)
    : rank(own_rank), size(ranks), name_(std::move(name)) {
  const int file = shm_open(name_.c_str(), O_RDWR | O_CREAT, 0600);
  void* memory = MAP_FAILED;
  if (file >= 0 && ftruncate(file, shared_bytes) == 0)
    memory = mmap(nullptr, shared_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (file >= 0) close(file);
  if (memory == MAP_FAILED) throw std::runtime_error("cannot open the shared memory of the id");
  seats_ = static_cast<Seat*>(memory);
  if (seat(rank).is_taken) {
    munmap(seats_, shared_bytes);
    throw std::runtime_error("two processes have one rank");
  }
  seat(rank).device = device;
  seat(rank).is_taken = true;
  // Early, so that a rank that is killed leaves nothing behind.
  if (have_all_joined()) shm_unlink(name_.c_str());
}

Meeting::~Meeting() {
  shm_unlink(name_.c_str());
  munmap(seats_, shared_bytes);
}

bool Meeting::have_all_joined() const {
  for (int other = 0; other < size; ++other) {
    if (!seat(other).is_taken) return false;
  }
  return true;
}

bool Meeting::have_two_one_gpu() const {
  for (int a = 0; a < size; ++a) {
    for (int b = 0; b < a; ++b) {
      if (seat(a).device == seat(b).device) return true;
    }
  }
  return false;
}

bool Meeting::meet() {
  const std::uint64_t round = ++seat(rank).arrivals;
  for (int other = 0; other < size; ++other) {
    while (seat(other).arrivals < round && !is_aborted) usleep(20);
  }
  return !is_aborted;
}

}  // namespace sim::nccl
