#include "resnet50/crop.h"
#include "resnet50/workloads.h"
#include "support/testing.h"

namespace kiln::test {
namespace {

using resnet50::ResNet50;

/// The least at which the last stage has 2x2 pixels, so that its 3x3 windows and its batch norms have work to
/// do.
constexpr std::int64_t image_size = 33;
constexpr std::int64_t full_width = 64;

/// Makes tensors on the CPU while it lives: the simulator would take long over the random numbers.
struct OnCpu {
  OnCpu() { set_default_device(Device()); }
  ~OnCpu() { set_default_device(device); }

  Device device = default_device();
};

/// The same on each call. Its blocks start close to the identity; otherwise fifty layers of batch norm over a
/// few values would magnify rounding until no two runs agree.
ResNet50 seeded_model(std::int64_t width = 8) {
  const OnCpu on_cpu;
  manual_seed(1);
  ResNet50 model(1000, width);
  for (const auto* block : model.modules<resnet50::Bottleneck>()) nn::init::constant_(block->bn3.weight, 0.1);
  return model;
}

/// The norm of the difference, as a share of the expected norm.
double distance(const Tensor& actual, const Tensor& expected) {
  return ((actual.cpu() - expected).norm() / expected.norm()).item<double>();
}

TEST_CASE("a whole training step on a GPU matches the CPU's") {
  SKIP_UNLESS(on_cuda(), "needs a GPU");
  const OnCpu on_cpu;
  const Tensor images = Random(1).dense({2, 3, image_size, image_size});
  const Tensor labels = tensor({3, 977});
  const auto step = [&](ResNet50& model, Device device) {
    model.to(device);
    optim::SGD optimizer(model.parameters(), {.lr = 1, .momentum = 0.9});
    return resnet50::train_step(model, optimizer, images.to(device), labels.to(device));
  };
  ResNet50 ours = seeded_model(full_width);
  ResNet50 expected = seeded_model(full_width);
  CHECK(distance(step(ours, on_cpu.device), step(expected, Device())) < 1e-5);

  // What is compared is the change, which the initial values would otherwise hide.
  const NamedTensors after = ours.state_dict();
  const NamedTensors before = seeded_model(full_width).state_dict();
  for (const auto& item : expected.state_dict()) {
    const std::string& name = item.first;
    CAPTURE(name);
    const Tensor start = before[name].to(float32);
    // One activation that rounds to the other side of ReLU's kink moves the gradients by about a percent.
    const double tolerance = name.ends_with("weight") || name.ends_with("bias") ? 5e-2 : 1e-3;
    CHECK(distance(after[name].cpu() - start, item.second - start) < tolerance);
  }
}

TEST_CASE("a steady step learns, compiles nothing and takes no memory from the system, replayed or not") {
  std::vector<double> losses;
  for (const bool graph : {false, true}) {
    ResNet50 model = seeded_model();
    model.to(default_device());
    resnet50::Training training(model, {.batch = 2, .size = image_size, .graph = graph});
    const double first = training.run();
    training.run();
    const KernelStats kernels = kernel_stats();
    const MemoryStats memory = memory_stats();
    losses.push_back(training.run());
    CHECK(losses.back() < first);
    CHECK(kernel_stats().compiled + kernel_stats().from_disk == kernels.compiled + kernels.from_disk);
    CHECK(memory_stats().system_allocations == memory.system_allocations);
    CHECK(memory_stats().allocated_bytes == memory.allocated_bytes);
  }
  CHECK(losses[1] == doctest::Approx(losses[0]).epsilon(1e-3));
}

TEST_CASE("folding batch norm into the convolutions keeps the logits") {
  ResNet50 model = seeded_model();
  model.to(default_device()).eval();
  for (const nn::BatchNorm2d* norm : model.modules<nn::BatchNorm2d>()) {
    nn::init::normal_(norm->bias, 0, 0.1);
    nn::init::normal_(norm->running_mean, 0, 0.1);
    nn::init::uniform_(norm->running_var, 0.5, 2);
  }
  const Tensor images = Random(2).dense({2, 3, image_size, image_size});
  CHECK(distance(resnet50::FoldedResNet50(model).logits(images), model(images).detach().cpu()) < 1e-5);
}

TEST_CASE("the crop is the middle 224 pixels of a photo whose shorter side has become 235") {
  SKIP_UNLESS(!on_cuda(), "runs on the CPU only");
  // A cubic keeps a ramp. Halved, the photo is 235x300, so the crop starts at row 6 and column 38.
  const Tensor rows = (arange(470) / 2).to(uint8).view({470, 1}).expand({470, 600});
  const Tensor columns = ((arange(600) / 2) - 30).clamp(0, 255).to(uint8).expand({470, 600});
  const Tensor crop = resnet50::central_crop(stack({rows, columns, full_like(rows, 7)}, 2));
  expect_shape(crop, {224, 224, 3});
  expect_values(crop[0][0], {6, 8, 7});
  expect_values(crop[223][223], {229, 231, 7});
}

}  // namespace
}  // namespace kiln::test
