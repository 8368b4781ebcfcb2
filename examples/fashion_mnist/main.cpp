// Trains a small convolutional network on Fashion-MNIST. A run that was stopped goes on from its checkpoint,
// and ends with the weights that it would have had. Under mpirun, the ranks share each batch.

#include <fmt/core.h>
#include <kiln/data_parallel.h>
#include <kiln/kiln.h>
#include <kiln/nn.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <filesystem>
#include <numbers>
#include <optional>

#include "common/join_ranks.h"
#include "common/progress.h"
#include "fashion_mnist/data.h"

namespace fashion {
namespace {

namespace nn = kiln::nn;
namespace distributed = kiln::distributed;
using distributed::ProcessGroup;
using kiln::Tensor;
using kiln::examples::Progress;
using kiln::examples::Stopwatch;

struct Settings {
  std::string data = "/usr/share/datasets/fashion-mnist";
  std::string checkpoint = "fashion_mnist.safetensors";
  std::string device;
  std::int64_t epochs = 3;
  std::int64_t batch = 128;
  double lr = 3e-3;
  std::uint32_t seed = 0;
  bool restart = false;
};

nn::Sequential make_stage(std::int64_t in_channels, std::int64_t out_channels) {
  return nn::Sequential(nn::Conv2d(in_channels, out_channels, 3, {.padding = 1, .bias = false}),
                        nn::BatchNorm2d(out_channels, {.relu = true}), nn::MaxPool2d(2));
}

struct Network : nn::Layer {
  /// From uint8 images to a score for each class.
  Tensor forward(const Tensor& images) const override { return head(second(first(images / 255))); }

  nn::Sequential& first = register_module("first", make_stage(1, 16));
  nn::Sequential& second = register_module("second", make_stage(16, 32));
  nn::Sequential& head =
      register_module("head", nn::Sequential(nn::Flatten(), nn::Linear(32 * (side / 4) * (side / 4), 128),
                                             nn::ReLU(), nn::Dropout(0.2), nn::Linear(128, classes)));
};

Network make_network(std::uint64_t seed) {
  kiln::manual_seed(seed);
  Network network;
  network.to(kiln::channels_last);
  return network;
}

/// The share of the peak learning rate, for the share of the run that is done: a short rise and a long fall.
double schedule(double done) {
  return std::min(1.0, 0.1 + 20 * done) * (1 + std::cos(std::numbers::pi * done)) / 2;
}

/// One rank's part of a run. Without mpirun it is the whole.
class Trainer {
 public:
  explicit Trainer(const Settings& settings) : settings_(settings) {
    // The ranks now have one set of weights, and need different dropout masks.
    kiln::manual_seed(settings.seed + (std::uint64_t{1} << 32) * (group_.rank() + 1));
  }

  void run() {
    const std::int64_t first = resume();
    // A path that cannot be written should not cost an epoch.
    if (first == 0) save(0);
    if (first >= settings_.epochs) {
      say("nothing is left to train; raise --epochs, or start again with --restart");
      say(fmt::format("test accuracy {:.2f}%", accuracy()));
    }

    for (std::int64_t epoch = first; epoch < settings_.epochs; ++epoch) {
      const Stopwatch stopwatch;
      const double loss = train_epoch(epoch);
      if (!std::isfinite(loss))
        throw std::runtime_error(fmt::format("the loss became {} in epoch {}; lower --lr", loss, epoch + 1));
      save(epoch + 1);
      const double percent = accuracy();
      say(fmt::format("epoch {}/{}  loss {:.4f}  test accuracy {:.2f}%  {:.1f} s", epoch + 1,
                      settings_.epochs, loss, percent, stopwatch.seconds()));
    }
  }

 private:
  void say(const std::string& line) const {
    if (group_.rank() != 0) return;
    fmt::print("{}\n", line);
    std::fflush(stdout);
  }

  /// `epoch` counts from 0. Returns the mean loss.
  double train_epoch(std::int64_t epoch) {
    network_.train();
    const distributed::DistributedSampler sampler(training_.size(), group_, {.seed = settings_.seed});
    std::optional<Progress> progress;
    if (group_.rank() == 0) progress.emplace(fmt::format("epoch {}/{}", epoch + 1, settings_.epochs));
    const Tensor total_loss = kiln::zeros({});
    std::int64_t seen = 0;
    for (const Tensor& batch : kiln::tensor(sampler.indices(epoch)).split(own_batch_)) {
      const double done = static_cast<double>(seen) / static_cast<double>(sampler.size());
      optimizer_.set_lr(settings_.lr * schedule((static_cast<double>(epoch) + done) /
                                                static_cast<double>(settings_.epochs)));
      const Tensor scores = parallel_(training_.images.index_select(0, batch));
      const Tensor loss = kiln::cross_entropy(scores, training_.labels.index_select(0, batch));
      loss.backward();
      optimizer_.step();
      optimizer_.zero_grad();

      total_loss.add_(loss.detach(), {.alpha = batch.size(0)});
      seen += batch.size(0);
      // Reading the loss waits for a GPU, so it is done only for a bar that will be drawn.
      if (progress && progress->is_due())
        progress->draw(done,
                       fmt::format("loss {:.3f}", total_loss.item<double>() / static_cast<double>(seen)));
    }
    return group_.all_reduce(total_loss, distributed::ReduceOp::mean).item<double>() /
           static_cast<double>(seen);
  }

  /// In percent. The ranks take the batches in turns, since a sampler's equal shares would repeat some
  /// images.
  double accuracy() {
    network_.eval();
    const kiln::NoGradGuard no_grad;
    // All ranks get rank 0's running statistics, which are those in the checkpoint.
    parallel_.prepare_forward();
    const std::vector<Tensor> images = test_.images.split(settings_.batch);
    const std::vector<Tensor> labels = test_.labels.split(settings_.batch);
    const Tensor right = kiln::zeros({}, {.dtype = kiln::int64});
    for (std::size_t i = group_.rank(); i < images.size(); i += group_.size())
      right.add_((network_(images[i]).argmax(1) == labels[i]).sum());
    return 100 * group_.all_reduce(right).item<double>() / static_cast<double>(test_.size());
  }

  void save(std::int64_t epochs) const {
    distributed::save_checkpoint(group_, settings_.checkpoint, network_, optimizer_,
                                 {{"epochs", kiln::tensor(epochs)}});
  }

  /// Returns the epochs that are already done.
  std::int64_t resume() {
    const std::string& path = settings_.checkpoint;
    // Another machine may not see rank 0's file.
    const Tensor exists = kiln::tensor(std::filesystem::exists(path), {.device = "cpu"});
    if (settings_.restart || !group_.broadcast(exists).item<bool>()) return 0;
    try {
      const auto epochs =
          distributed::load_checkpoint(group_, path, network_, optimizer_)["epochs"].item<std::int64_t>();
      if (epochs < 0) throw kiln::Error(fmt::format("'{}' claims {} epochs", path, epochs));
      say(fmt::format("resuming from {} after epoch {}", path, epochs));
      return epochs;
    } catch (const kiln::Error& error) {
      throw std::runtime_error(fmt::format(
          "{}\nname another file with --checkpoint, or overwrite this one with --restart", error.what()));
    }
  }

  const Settings settings_;
  const ProcessGroup group_ = kiln::examples::join_ranks(settings_.device);
  const std::int64_t own_batch_ = (settings_.batch + group_.size() - 1) / group_.size();
  const Examples training_ = read_examples(settings_.data, "train");
  const Examples test_ = read_examples(settings_.data, "t10k");
  Network network_ = make_network(settings_.seed);
  const distributed::DistributedDataParallel<Network> parallel_{network_, group_};
  kiln::optim::AdamW optimizer_{network_.parameters(), {.lr = settings_.lr}};
};

int parse_and_run(int argc, char** argv) {
  Settings settings;
  CLI::App app("Trains a small convolutional network on Fashion-MNIST, and resumes from its checkpoint.");
  app.option_defaults()->always_capture_default();
  const CLI::Range count(1, 1'000'000);
  app.add_option("--data", settings.data, "The folder of the four IDX files, gzipped or not");
  app.add_option("--checkpoint", settings.checkpoint, "Written after each epoch, and read if it exists");
  app.add_flag("--restart", settings.restart, "Ignore the checkpoint, and overwrite it");
  app.add_option("--epochs", settings.epochs, "In all, with those already done")->check(count);
  app.add_option("--batch", settings.batch, "Images in a step, over all ranks")->check(count);
  app.add_option("--lr", settings.lr, "The peak learning rate");
  app.add_option("--seed", settings.seed, "For the first weights, the order of the images and dropout");
  app.add_option("--device", settings.device, "cpu, cuda, cuda:N or auto; by default KILN_DEVICE, else auto");
  CLI11_PARSE(app, argc, argv);
  Trainer(settings).run();
  return 0;
}

}  // namespace
}  // namespace fashion

int main(int argc, char** argv) {
  try {
    return fashion::parse_and_run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "fashion_mnist: %s\n", error.what());
    return 1;
  }
}
