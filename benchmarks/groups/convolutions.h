#pragma once

// The layers of MobileNetV2, ResNeXt-50 and ResNet-50.

#include <string>

#include "case.h"
#include "groups/networks.h"

namespace benchmark {

/// Square, and padded by half the kernel.
struct ConvolutionLayer {
  std::int64_t channels;
  std::int64_t groups;
  std::int64_t image;
  std::int64_t stride = 1;
  std::int64_t kernel = 3;
  std::int64_t batch = 8;
  bool is_channels_last = true;

  std::int64_t output() const { return (image - 1) / stride + 1; }
  double flops() const {
    return 2 * static_cast<double>(batch * output() * output() * channels * kernel * kernel) *
           static_cast<double>(channels) / static_cast<double>(groups);
  }

  std::string name() const {
    const auto square = [](std::int64_t size) { return std::to_string(size) + "x" + std::to_string(size); };
    return square(kernel) + (stride == 1 ? "" : "/" + std::to_string(stride)) + ", " +
           std::to_string(channels) +
           (groups == 1 ? ""
                        : (groups == channels ? " depthwise" : " in " + std::to_string(groups) + " groups")) +
           " at " + square(image) + ", batch " + std::to_string(batch) + (is_channels_last ? "" : ", NCHW");
  }

  Tensor operand(std::int64_t count, std::int64_t depth, std::int64_t size) const {
    const Tensor images = input({count, size, size, depth}).permute({0, 3, 1, 2});
    return is_channels_last ? images : images.contiguous();
  }
  Tensor images() const { return operand(batch, channels, image); }
  Tensor filters() const { return operand(channels, channels / groups, kernel); }

  Tensor operator()(const Tensor& x, const Tensor& weight) const {
#ifdef BENCHMARK_LIBTORCH
    return torch::conv2d(x, weight, {}, stride, kernel / 2, 1, groups);
#else
    return kiln::conv2d(x, weight, {}, {.stride = stride, .padding = kernel / 2, .groups = groups});
#endif
  }
};

inline Work convolution_forward(const ConvolutionLayer& layer) {
  return [layer, x = layer.images(), weight = layer.filters()] { return layer(x, weight); };
}

/// The gradients of the input and of the weight.
inline Work convolution_backward(const ConvolutionLayer& layer) {
  const TrainingMode mode;
  const Tensor x = layer.images().detach().requires_grad_();
  const Tensor weight = layer.filters().detach().requires_grad_();
  return
      [x, weight, y = layer(x, weight), grad = layer.operand(layer.batch, layer.channels, layer.output())] {
        const TrainingMode step_mode;
        return lib::autograd::grad({y}, {x, weight}, {grad}, true)[1];
      };
}

/// Small whole numbers give both libraries the same sums, of which one pixel is compared.
inline Work half_convolution(const ConvolutionLayer& layer, bool is_bfloat16) {
#ifdef BENCHMARK_LIBTORCH
  const auto half = is_bfloat16 ? torch::kBFloat16 : torch::kFloat16;
  const auto single = torch::kFloat32;
#else
  const auto half = is_bfloat16 ? kiln::bfloat16 : kiln::float16;
  const auto single = kiln::float32;
#endif
  return [=, x = layer.images().trunc().to(half), weight = layer.filters().trunc().to(half)] {
    return layer(x, weight).select(3, 1).select(2, 1).to(single);
  };
}

inline void add_convolution_cases(Cases& cases) {
  const auto add = [&cases](const char* group, const ConvolutionLayer& layer) {
    cases.push_back({group, layer.name(), [=] { return convolution_forward(layer); }, 0, layer.flops()});
    cases.push_back({group, layer.name() + ", backward", [=] { return convolution_backward(layer); }, 0,
                     2 * layer.flops()});
  };
  const ConvolutionLayer narrow[] = {{32, 32, 112},  {96, 96, 112, 2},  {144, 144, 56},    {144, 144, 56, 2},
                                     {192, 192, 28}, {384, 384, 14},    {576, 576, 14, 2}, {960, 960, 7},
                                     {128, 32, 56},  {256, 32, 56, 2},  {256, 32, 28},     {512, 32, 28, 2},
                                     {512, 32, 14},  {1024, 32, 14, 2}, {1024, 32, 7}};
  for (ConvolutionLayer layer : narrow) {
    for (const std::int64_t batch : {1, 8}) {
      layer.batch = batch;
      add("grouped-convolution", layer);
    }
  }

  // Their rates in float32 and in the half types can be compared.
  const ConvolutionLayer samples[] = {{144, 144, 56}, {256, 32, 28}, {128, 1, 28}, {256, 1, 28, 1, 1}};
  for (ConvolutionLayer layer : samples) {
    add("convolution", layer);
    for (const bool is_bfloat16 : {true, false}) {
      cases.push_back({"half-convolution", layer.name() + (is_bfloat16 ? ", bfloat16" : ", float16"),
                       [=] { return half_convolution(layer, is_bfloat16); }, 0, layer.flops()});
    }
    layer.is_channels_last = false;
    add("convolution", layer);
  }
}

}  // namespace benchmark
