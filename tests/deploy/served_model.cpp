// The models that test_models.py deploys: `served-model layers` or `served-model resnet50 WIDTH`. It preloads
// if there is a bundle, serves one request, and prints the answer and what that request had to prepare.

#include <dlfcn.h>
#include <kiln/kiln.h>

#include <cmath>
#include <cstdlib>
#include <functional>
#include <iostream>

#include "resnet50/folded.h"

namespace {

using namespace kiln;

using Request = std::function<Tensor()>;

/// Made without a kernel, so it is the same on every device. The values are spread over `middle` +- `reach`.
Tensor pattern(const Dims& shape, double reach, double middle = 0) {
  static std::uint32_t state = 1;
  std::int64_t count = 1;
  for (const std::int64_t size : shape) count *= size;
  std::vector<float> values(count);
  for (float& value : values) {
    state = state * 1664525 + 1013904223;
    value = static_cast<float>(middle + reach * (std::ldexp(state, -31) - 1));
  }
  return tensor(values).view(shape);
}

/// Each pass of a convolution, and products with a bias, a transposed factor and a batch.
Request layers() {
  const Tensor image = pattern({2, 4, 6, 5}, 1).requires_grad_();
  const Tensor filters = pattern({6, 2, 3, 2}, 1).requires_grad_();
  const Tensor gradient = pattern({2, 6, 3, 3}, 1);
  const Tensor weight = pattern({7, 30}, 1);
  const Tensor bias = pattern({7}, 1);
  return [=] {
    conv2d(image, filters, {}, {.stride = {2, 1}, .padding = {1, 0}, .dilation = {1, 2}, .groups = 2})
        .backward(gradient);
    const Tensor rows = linear(image.grad().view({2, 4, 30}), weight, bias);
    return filters.grad().view({2, 9, 4}).matmul(rows);
  };
}

/// A host would read the weights from a file; here the CPU makes them, with its own compiler.
Request folded_resnet50(std::int64_t width) {
  const Device device = default_device();
  set_default_device(Device("cpu"));
  manual_seed(0);
  resnet50::ResNet50 model(10, width);
  // Untrained, each block doubles the variance, until float16 overflows.
  for (const auto* block : model.modules<resnet50::Bottleneck>()) nn::init::constant_(block->bn3.weight, 0.2);
  const Tensor frame = pattern({1, 32, 32, 3}, 127, 128).to(uint8).to(device);
  set_default_device(device);
  model.to(device);
  if (const char* manifest = std::getenv("TEST_RECORD")) record_manifest(manifest);
  return [frame, folded = resnet50::FoldedResNet50(model, float16)] { return folded.top_five(frame).values; };
}

/// A total that a simulated library keeps; 0 if that is not loaded.
std::uint64_t total(const char* file, const char* name) {
  void* library = dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
  void* function = library == nullptr ? nullptr : dlsym(library, name);
  return function == nullptr ? 0 : reinterpret_cast<std::uint64_t (*)()>(function)();
}

void print_totals() {
  const KernelStats stats = kernel_stats();
  std::cout << "kernels=" << stats.compiled + stats.from_disk + stats.from_bundle
            << " cudnn=" << total("libcudnn.so.9", "kiln_sim_cudnn_plans")
            << " cublaslt=" << total("libcublasLt.so.13", "kiln_sim_cublaslt_plans")
            << " convolutions=" << total("libcudnn.so.9", "kiln_sim_cudnn_convolutions")
            << " fallbacks=" << stats.general_fallbacks << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (std::getenv("KILN_BUNDLE") != nullptr) preload();
  const Request request = words.at(0) == "layers" ? layers() : folded_resnet50(std::stoi(words.at(1)));
  print_totals();
  for (const float value : request().to_vector<float>()) std::cout << value << ' ';
  std::cout << '\n';
  print_totals();
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 3;
}
