// One rank of kiln's side in resnet50_ddp.py. Rank 0 reads a command a line, all ranks carry it out, and rank
// 0 answers with a line.
//
// Usage: mpirun -n N resnet50_ddp_worker FOLDER DEVICE THREADS BATCH SIZE

#include <kiln/cudnn.h>
#include <kiln/kiln.h>
#include <unistd.h>

#include <chrono>
#include <functional>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

#include "resnet50/parallel_training.h"

namespace {

using namespace kiln;
using distributed::ProcessGroup;
using distributed::ReduceOp;

Tensor on_host(double value) { return tensor(value, {.dtype = float64, .device = "cpu"}); }

std::string next_command(const ProcessGroup& group) {
  std::string line;
  if (group.rank() == 0) std::getline(std::cin, line);
  line.resize(64);
  group.broadcast(from_blob(line.data(), line.size(), {.dtype = uint8}));
  return line.substr(0, line.find('\0'));
}

/// Until the slowest rank is done.
double seconds_of(const ProcessGroup& group, int count, const std::function<void()>& step) {
  group.barrier();
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < count; ++i) step();
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return group.all_reduce(on_host(seconds), ReduceOp::max).item<double>();
}

/// Plain steps, one with accumulation, and an evaluation, in float64. resnet50_ddp_peer.py does the same.
NamedTensors rehearse(resnet50::ResNet50& model, const resnet50::ParallelTraining& parallel) {
  model.to(float64);
  const Tensor images = parallel.training.images.to(float64);
  const Tensor& labels = parallel.training.labels;
  optim::SGD optimizer(model.parameters(), {.lr = 1e-3, .momentum = 0.9});
  for (int step = 0; step < 3; ++step) {
    if (step == 1) {
      const auto no_sync = parallel.ddp.no_sync();
      cross_entropy(parallel.ddp(images.flip(3)), labels).backward();
    }
    cross_entropy(parallel.ddp(images), labels).backward();
    optimizer.step();
    optimizer.zero_grad();
  }
  NamedTensors results;
  for (const auto& [name, value] : model.state_dict()) results.insert_or_assign(name, value.clone());
  const NoGradGuard no_grad;
  model.eval();
  results.insert_or_assign("logits", parallel.ddp(images));
  return results;
}

void serve(const std::vector<std::string>& arguments) {
  set_default_device(Device(arguments.at(1)));
  set_num_threads(std::stoi(arguments.at(2)));
  const ProcessGroup group = ProcessGroup::world();
  set_default_device(group.device());
  const auto file = [&](const std::string& kind) {
    return arguments.at(0) + "/" + kind + "-" + std::to_string(group.rank()) + ".safetensors";
  };

  // The peer's ranks start from the same weights and inputs, and so also from weights that differ by rank.
  manual_seed(group.rank());
  resnet50::ResNet50 model;
  save(model.state_dict(), file("weights"));
  resnet50::ParallelTraining parallel(
      model, group, {.batch = std::stoi(arguments.at(3)), .size = std::stoi(arguments.at(4))});
  save({{"images", parallel.training.images}, {"labels", parallel.training.labels}}, file("batch"));

  std::ostringstream answer;
  answer.precision(9);
  for (const int process : group.all_gather(on_host(getpid())).to_vector<int>()) answer << process << ' ';
  answer << "| kiln on " << group.size() << " x " << describe(group.device());
  for (;;) {
    if (group.rank() == 0) std::cout << "= " << answer.str() << std::endl;
    answer.str("");
    std::istringstream words(next_command(group));
    std::string command;
    int count = 0;
    words >> command >> count;
    if (command == "loss") {
      answer << group.all_reduce(on_host(parallel.run()), ReduceOp::mean).item<double>();
    } else if (command == "time") {
      answer << seconds_of(group, count, [&] { parallel.run(); });
    } else if (command == "alone") {
      const auto no_sync = parallel.ddp.no_sync();
      answer << seconds_of(group, count, [&] { parallel.training.run(); });
    } else if (command == "tf32") {
      answer << cudnn_allow_tf32();
    } else if (command == "rehearse") {
      save(rehearse(model, parallel), file("kiln"));
      group.barrier();
    } else {
      return;
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    serve({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << "resnet50_ddp_worker: " << error.what() << '\n';
    return 1;
  }
}
