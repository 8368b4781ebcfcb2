// Whole jobs, which test_jobs.py starts and judges from outside.

#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <iostream>

#include "distributed/ranks.h"
#include "kiln/kiln.h"

namespace kiln::test {
namespace {

void print(const std::string& line) { std::cout << line + '\n' << std::flush; }

[[noreturn]] void stall() {
  for (;;) pause();
}

/// Trains up to a step, with a checkpoint after each, from the checkpoint if there is one. Rank 1 meets the
/// mishap in the last step.
void train(const std::string& path, int steps, const std::string& mishap) {
  const int rank = group().rank();
  Net net(10 * rank);
  manual_seed(7 + rank);
  optim::SGD optimizer(net.parameters(), {.lr = 0.05, .momentum = 0.9});
  const distributed::DistributedDataParallel ddp(net, group(), {.bucket_cap_mb = 0});
  int step = 0;
  if (access(path.c_str(), F_OK) == 0) {
    manual_seed(0);
    step = distributed::load_checkpoint(group(), path, net, optimizer)["step"].item<int>();
    print("rank " + std::to_string(rank) + " resumed at step " + std::to_string(step) + " with seed " +
          std::to_string(get_rng_state().seed));
  }
  for (; step < steps; ++step) {
    const bool is_last = step == steps - 1 && !mishap.empty();
    // Not earlier, since compiling may hold a rank up.
    if (is_last && mishap != "leaves") group().set_timeout(1);
    if (is_last && rank == 1) {
      if (mishap == "leaves") return;
      if (mishap == "stalls") stall();
      register_post_accumulate_grad_hook(net.output.bias, [&](const Tensor&) {
        if (mishap == "dies") std::raise(SIGKILL);
        if (mishap == "throws") throw Error("a bad sample");
        stall();
      });
    }
    loss_of(ddp(batch(step, rank, group().size()))).backward();
    optimizer.step();
    optimizer.zero_grad();
    distributed::save_checkpoint(group(), path, net, optimizer, {{"step", tensor(step + 1)}});
  }
  std::string weights = "rank " + std::to_string(rank) + " weights:";
  for (const double value : net.output.weight.to_vector<double>()) weights += " " + std::to_string(value);
  print(weights);
}

void introduce() {
  const Tensor ranks = group().all_gather(tensor(group().rank()));
  print("rank " + std::to_string(group().rank()) + " of " + std::to_string(ranks.numel()) + " on " +
        to_string(group().device()));
}

bool is_rank_one() {
  const char* rank =
      std::getenv(std::getenv("KILN_TEST_RANK") != nullptr ? "KILN_TEST_RANK" : "OMPI_COMM_WORLD_RANK");
  return rank != nullptr && rank == std::string("1");
}

}  // namespace

int run_scenario(const std::vector<std::string>& arguments) {
  const std::string& name = arguments.at(0);
  if (name == "train") {
    train(arguments.at(1), std::stoi(arguments.at(2)), arguments.size() > 3 ? arguments[3] : "");
  } else if (name == "introduce") {
    introduce();
  } else if (name == "never-joins") {
    if (is_rank_one()) stall();
    introduce();
  } else if (name == "never-exits") {
    introduce();
    group().set_timeout(0.5);
    if (is_rank_one()) stall();
  } else if (name == "one-gpu") {
    new_group({.device = "cuda:0"}).all_reduce(empty({1}, {.device = "cuda:0"}));
  } else {
    throw Error("there is no scenario " + name);
  }
  return 0;
}

}  // namespace kiln::test
