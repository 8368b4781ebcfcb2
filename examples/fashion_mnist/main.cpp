// Trains a small convolutional network on Fashion-MNIST. A run that was stopped goes on from its checkpoint,
// and ends with the weights that it would have had.

#include <fmt/core.h>
#include <kiln/kiln.h>
#include <kiln/nn.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <filesystem>
#include <numbers>

#include "common/choose_device.h"
#include "fashion_mnist/data.h"
#include "fashion_mnist/progress.h"

namespace fashion {
namespace {

namespace nn = kiln::nn;
using kiln::Tensor;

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

/// The share of the peak learning rate, for the share of the run that is done: a short rise and a long fall.
double schedule(double done) {
  return std::min(1.0, 0.1 + 20 * done) * (1 + std::cos(std::numbers::pi * done)) / 2;
}

/// `epoch` counts from 0. Returns the mean loss.
double train_epoch(Network& network, kiln::optim::Optimizer& optimizer, const Examples& examples,
                   const Settings& settings, std::int64_t epoch) {
  network.train();
  const std::vector<Tensor> batches = kiln::randperm(examples.size()).split(settings.batch);
  Progress progress(fmt::format("epoch {}/{}", epoch + 1, settings.epochs));
  const Tensor total_loss = kiln::zeros({});
  std::int64_t seen = 0;
  for (const Tensor& batch : batches) {
    const double done = static_cast<double>(seen) / static_cast<double>(examples.size());
    optimizer.set_lr(settings.lr *
                     schedule((static_cast<double>(epoch) + done) / static_cast<double>(settings.epochs)));
    const Tensor scores = network(examples.images.index_select(0, batch));
    const Tensor loss = kiln::cross_entropy(scores, examples.labels.index_select(0, batch));
    loss.backward();
    optimizer.step();
    optimizer.zero_grad();

    total_loss.add_(loss.detach(), {.alpha = batch.size(0)});
    seen += batch.size(0);
    // Reading the loss waits for a GPU, so it is done only for a bar that will be drawn.
    if (progress.is_due())
      progress.draw(done, fmt::format("loss {:.3f}", total_loss.item<double>() / static_cast<double>(seen)));
  }
  return total_loss.item<double>() / static_cast<double>(seen);
}

/// In percent.
double accuracy(Network& network, const Examples& examples, std::int64_t batch) {
  network.eval();
  const kiln::NoGradGuard no_grad;
  std::vector<Tensor> guesses;
  for (const Tensor& images : examples.images.split(batch)) guesses.push_back(network(images).argmax(1));
  return 100 * (kiln::cat(guesses) == examples.labels).sum().item<double>() /
         static_cast<double>(examples.size());
}

/// Returns the epochs that are already done.
std::int64_t resume(const Settings& settings, Network& network, kiln::optim::Optimizer& optimizer) {
  if (settings.restart || !std::filesystem::exists(settings.checkpoint)) return 0;
  try {
    const auto epochs =
        nn::load_checkpoint(settings.checkpoint, network, optimizer)["epochs"].item<std::int64_t>();
    if (epochs < 0) throw kiln::Error(fmt::format("'{}' claims {} epochs", settings.checkpoint, epochs));
    fmt::print("resuming from {} after epoch {}\n", settings.checkpoint, epochs);
    return epochs;
  } catch (const kiln::Error& error) {
    throw std::runtime_error(fmt::format(
        "{}\nname another file with --checkpoint, or overwrite this one with --restart", error.what()));
  }
}

void run(const Settings& settings) {
  kiln::examples::choose_device(settings.device);
  const Examples training = read_examples(settings.data, "train");
  const Examples test = read_examples(settings.data, "t10k");

  kiln::manual_seed(settings.seed);
  Network network;
  network.to(kiln::channels_last);
  kiln::optim::AdamW optimizer(network.parameters(), {.lr = settings.lr});
  const auto save = [&](std::int64_t epochs) {
    nn::save_checkpoint(settings.checkpoint, network, optimizer, {{"epochs", kiln::tensor(epochs)}});
  };
  const std::int64_t first = resume(settings, network, optimizer);
  // A path that cannot be written should not cost an epoch.
  if (first == 0) save(0);
  if (first >= settings.epochs) {
    fmt::print("nothing is left to train; raise --epochs, or start again with --restart\n");
    fmt::print("test accuracy {:.2f}%\n", accuracy(network, test, settings.batch));
  }

  for (std::int64_t epoch = first; epoch < settings.epochs; ++epoch) {
    const Stopwatch stopwatch;
    const double loss = train_epoch(network, optimizer, training, settings, epoch);
    if (!std::isfinite(loss))
      throw std::runtime_error(fmt::format("the loss became {} in epoch {}; lower --lr", loss, epoch + 1));
    save(epoch + 1);
    const double percent = accuracy(network, test, settings.batch);
    fmt::print("epoch {}/{}  loss {:.4f}  test accuracy {:.2f}%  {:.1f} s\n", epoch + 1, settings.epochs,
               loss, percent, stopwatch.seconds());
    std::fflush(stdout);
  }
}

int parse_and_run(int argc, char** argv) {
  Settings settings;
  CLI::App app("Trains a small convolutional network on Fashion-MNIST, and resumes from its checkpoint.");
  app.option_defaults()->always_capture_default();
  const CLI::Range count(1, 1'000'000);
  app.add_option("--data", settings.data, "The folder of the four IDX files, gzipped or not");
  app.add_option("--checkpoint", settings.checkpoint, "Written after each epoch, and read if it exists");
  app.add_flag("--restart", settings.restart, "Ignore the checkpoint, and overwrite it");
  app.add_option("--epochs", settings.epochs, "In all, with those already done")->check(count);
  app.add_option("--batch", settings.batch, "Images in a step")->check(count);
  app.add_option("--lr", settings.lr, "The peak learning rate");
  app.add_option("--seed", settings.seed, "For the first weights, the order of the images and dropout");
  app.add_option("--device", settings.device, "cpu, cuda, cuda:N or auto; by default KILN_DEVICE, else auto");
  CLI11_PARSE(app, argc, argv);
  run(settings);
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
