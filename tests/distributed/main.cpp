// kiln-distributed-tests [--nccl-ranks=N|all] [--scenario NAME ARGUMENT... | doctest's options]
//
// Each rank of mpirun runs all the tests. With --nccl-ranks the program starts its ranks itself, one for each
// GPU, and they use no MPI.

#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <numeric>

#include "distributed/ranks.h"
#include "kiln/kiln.h"

namespace kiln::test {
namespace {

using distributed::NcclId;
using distributed::ProcessGroup;

constexpr int meson_skip_code = 77;
constexpr std::string_view ranks_flag = "--nccl-ranks=";

std::string to_hex(const NcclId& id) {
  std::string text;
  for (const std::byte byte : id) {
    for (const int shift : {4, 0}) text += "0123456789abcdef"[(std::to_integer<int>(byte) >> shift) & 15];
  }
  return text;
}

NcclId from_hex(const std::string& text) {
  NcclId id{};
  for (std::size_t i = 0; i < id.size(); ++i)
    id[i] = static_cast<std::byte>(std::stoi(text.substr(2 * i, 2), nullptr, 16));
  return id;
}

/// Ends the other ranks when one exits with an error, as mpirun does. One that is killed they must notice.
int start_ranks(const std::string& count, char** arguments) {
  const int size = count == "all" ? cuda_device_count() : std::stoi(count);
  if (size < 1) {
    std::cout << "skipped: " << cuda_unavailable_reason() << '\n';
    return meson_skip_code;
  }
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  setenv("NCCL_IB_DISABLE", "1", 1);
  setenv("KILN_TEST_SIZE", std::to_string(size).c_str(), 1);
  setenv("KILN_TEST_ID", to_hex(distributed::make_nccl_id()).c_str(), 1);
  std::vector<pid_t> running(size);
  for (int rank = 0; rank < size; ++rank) {
    setenv("KILN_TEST_RANK", std::to_string(rank).c_str(), 1);
    if (posix_spawn(&running[rank], "/proc/self/exe", nullptr, nullptr, arguments, environ) != 0)
      throw Error("cannot start a rank");
  }
  int result = 0;
  while (!running.empty()) {
    int status = 0;
    std::erase(running, wait(&status));
    if (status != 0) result = 1;
    if (status == 0 || !WIFEXITED(status)) continue;
    for (const pid_t process : running) kill(process, SIGKILL);
  }
  std::cout << size << (result == 0 ? " ranks passed" : " ranks ran and some failed") << " on NCCL\n";
  return result;
}

ProcessGroup first_group(const distributed::GroupOptions& options) {
  const char* id = std::getenv("KILN_TEST_ID");
  if (id == nullptr) return ProcessGroup::world(options);
  return ProcessGroup::from_nccl(std::stoi(std::getenv("KILN_TEST_RANK")),
                                 std::stoi(std::getenv("KILN_TEST_SIZE")), from_hex(id), options);
}

int run(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (!arguments.empty() && arguments[0].starts_with(ranks_flag)) {
    argv[1] = argv[0];
    return start_ranks(arguments[0].substr(ranks_flag.size()), argv + 1);
  }
  if (!arguments.empty() && arguments[0] == "--scenario")
    return run_scenario({arguments.begin() + 1, arguments.end()});
  doctest::Context context(argc, argv);
  context.setOption("no-intro", true);
  context.setOption("no-colors", true);
  context.setOption("minimal", group().rank() != 0);
  return context.run();
}

}  // namespace

const ProcessGroup& group() {
  static const ProcessGroup first = [] {
    ProcessGroup made = first_group({});
    set_default_device(made.device());
    return made;
  }();
  return first;
}

ProcessGroup new_group(const distributed::GroupOptions& options) {
  if (std::getenv("KILN_TEST_ID") == nullptr) return ProcessGroup::world(options);
  NcclId id = group().rank() == 0 ? distributed::make_nccl_id() : NcclId{};
  group().broadcast(from_blob(id.data(), {id.size()}, {.dtype = uint8}));
  return ProcessGroup::from_nccl(group().rank(), group().size(), id, options);
}

Tensor pattern(const Dims& shape, int salt, Device device) {
  std::size_t count = 1;
  for (const std::int64_t size : shape) count *= size;
  std::vector<float> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = std::sin(static_cast<float>(i * i % 1009 + 37 * salt));
  return tensor(values, {.device = device}).view(shape);
}

Net::Net(int salt, Device device) {
  to(device);
  const NoGradGuard no_grad;
  for (const Tensor& parameter : parameters())
    parameter.copy_(pattern(parameter.shape(), ++salt, device) * 0.3);
}

int samples_per_step() { return std::lcm(24, group().size()); }

Tensor batch(int step, int rank, int ranks, Device device) {
  return pattern({ranks, samples_per_step() / ranks, 6}, 100 + step, device)[rank];
}

}  // namespace kiln::test

int main(int argc, char** argv) {
  // gpu-check keeps what was said before a crash or a hang.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  try {
    return kiln::test::run(argc, argv);
  } catch (const kiln::Error& error) {
    std::cerr << std::string(error.what()) + '\n';
    return 1;
  }
}
