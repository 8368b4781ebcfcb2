// kiln's descriptors against NVIDIA's own cuDNN, which can plan for a GPU that is only described.
//
//   cudnn-plan-tests DEVICE.json   plans for that GPU
//   cudnn-plan-tests --this-gpu    plans for the first GPU, and prints its description
//   cudnn-plan-tests --simulated   checks that the simulated library refuses what the real one does

#define DOCTEST_CONFIG_IMPLEMENT
#include <dlfcn.h>
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <optional>

#include "backends/cuda/cudnn_plan.h"

namespace kiln::backend::cuda::cudnn {
namespace {

constexpr int meson_skip_code = 77;

Site site{.has_cublaslt = [] { return false; }};

Convolution layer(std::int64_t in, std::int64_t out, std::int64_t size, std::int64_t kernel,
                  std::int64_t stride = 1) {
  return {.in_channels = in,
          .out_channels = out,
          .input = {size, size},
          .kernel = {kernel, kernel},
          .output = {size / stride, size / stride},
          .stride = {stride, stride},
          .padding = {kernel / 2, kernel / 2}};
}

/// The different ones, for 224 by 224 pixels.
std::vector<Convolution> resnet50() {
  std::vector<Convolution> layers{layer(3, 64, 224, 7, 2)};
  std::int64_t in = 64;
  std::int64_t size = 56;
  for (const std::int64_t width : {64, 128, 256, 512}) {
    const std::int64_t stride = width == 64 ? 1 : 2;
    layers.insert(layers.end(), {layer(in, width, size, 1), layer(width, width, size, 3, stride),
                                 layer(in, 4 * width, size, 1, stride)});
    in = 4 * width;
    size /= stride;
    layers.insert(layers.end(),
                  {layer(width, in, size, 1), layer(in, width, size, 1), layer(width, width, size, 3)});
  }
  std::sort(layers.begin(), layers.end());
  layers.erase(std::unique(layers.begin(), layers.end()), layers.end());
  return layers;
}

bool has_note(const Plan& plan, Descriptor::Name name, Descriptor::Type type, int note) {
  const std::vector<int> notes = plan.engine().read_all<int>(name, type);
  return std::count(notes.begin(), notes.end(), note) != 0;
}

/// Plans the three passes in both layouts, and returns how many of the six use tensor cores.
int plan_every_pass(Convolution c, bool allows_tf32, std::uintptr_t address = 0) {
  void* const data = reinterpret_cast<void*>(address);
  int with_tensor_cores = 0;
  for (int which = 0; which < 6; ++which) {
    c.pass = static_cast<ConvolutionPass>(which / 2);
    c.channels_last = which % 2 != 0;
    INFO(fmt::format("pass {} of {} x {} x {} to {} channels, kernel {}, dtype {}, channels-last {}",
                     which / 2, c.batch, c.in_channels, c.input[0], c.out_channels, c.kernel[0],
                     static_cast<int>(c.dtype), c.channels_last));
    const auto plan = Plan::find(problem_of(c, {data, data, data}, allows_tf32), site);
    CHECK(plan != nullptr);
    if (!plan) continue;
    CHECK_FALSE(has_note(*plan, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                         CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION));
    if (has_note(*plan, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                 CUDNN_NUMERICAL_NOTE_TENSOR_CORE))
      ++with_tensor_cores;
  }
  return with_tensor_cores;
}

/// The share of ResNet-50's plans that use tensor cores.
double plan_resnet50(DType dtype, bool allows_tf32) {
  int plans = 0;
  int with_tensor_cores = 0;
  for (Convolution c : resnet50()) {
    for (const std::int64_t batch : {1, 16}) {
      c.dtype = dtype;
      c.batch = batch;
      with_tensor_cores += plan_every_pass(c, allows_tf32);
      plans += 6;
    }
  }
  CHECK(plans == 23 * 2 * 6);
  return static_cast<double>(with_tensor_cores) / plans;
}

TEST_CASE("cuDNN plans every convolution of ResNet-50, with tensor cores unless float32 is strict") {
  CHECK(plan_resnet50(float32, false) == 0);
  CHECK(plan_resnet50(float32, true) > 0.5);
  CHECK(plan_resnet50(float16, false) > 0.5);
  CHECK(plan_resnet50(bfloat16, false) > 0.5);
}

TEST_CASE("cuDNN plans groups, dilation, odd sizes and misaligned data in every floating dtype") {
  for (const DType dtype : {float16, bfloat16, float32, float64}) {
    for (const std::int64_t groups : {1, 2, 6}) {
      const Convolution c{.dtype = dtype,
                          .batch = 3,
                          .in_channels = 6,
                          .out_channels = 18,
                          .groups = groups,
                          .input = {11, 7},
                          .kernel = {3, 2},
                          .output = {5, 8},
                          .stride = {2, 1},
                          .padding = {1, 2},
                          .dilation = {2, 3}};
      plan_every_pass(c, false);
      plan_every_pass(c, false, element_size(dtype));
    }
  }
}

TEST_CASE("cuDNN plans half convolutions that add to a bias in their result, with tensor cores") {
  for (const DType dtype : {float16, bfloat16}) {
    for (Convolution c : {layer(64, 128, 56, 3), layer(256, 64, 28, 1), layer(128, 128, 28, 3, 2)}) {
      c.dtype = dtype;
      c.accumulates = true;
      CHECK(plan_every_pass(c, false) >= 3);
    }
  }
}

TEST_CASE("a search goes on past an engine, into the fallback list, and keeps within a workspace") {
  const Problem problem = problem_of(layer(64, 64, 56, 3), {}, true);
  Limits limits{.workspace_bytes = 0};
  int found = 0;
  while (const auto plan = Plan::find(problem, site, limits)) {
    CHECK(plan->rank() >= limits.first_rank);
    CHECK(plan->workspace_bytes() == 0);
    limits.first_rank = plan->rank() + 1;
    ++found;
  }
  CHECK(found >= 1);
}

TEST_CASE("descriptors that disagree are refused") {
  const Problem good = problem_of(layer(8, 16, 12, 3), {}, false);
  REQUIRE(Plan::find(good, site) != nullptr);
  void (*const spoilers[])(Problem&) = {
      [](Problem& p) { p.convolution.output[1] = 11; },
      [](Problem& p) { p.convolution.batch = 0; },
      [](Problem& p) { p.convolution.batch = -1; },
      [](Problem& p) { p.convolution.stride[0] = 0; },
      [](Problem& p) { p.convolution.dilation[1] = 2; },
      [](Problem& p) { p.convolution.padding[0] = -1; },
      [](Problem& p) { p.convolution.in_channels = 6, p.convolution.groups = 3; },
      [](Problem& p) { p.alignments[1] = 2; },
      [](Problem& p) { p.alignments[2] = 0; },
  };
  for (const auto& spoil : spoilers) {
    INFO("case ", &spoil - spoilers);
    Problem bad = good;
    spoil(bad);
    CHECK(Plan::find(bad, site) == nullptr);
  }
}

TEST_CASE("a descriptor refuses a wrong type, a missing attribute, and a change once it is finalised") {
  const std::array<std::int64_t, 4> ones{1, 1, 1, 1};
  Descriptor tensor(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  CHECK_THROWS_AS(tensor.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_FLOAT, 1.0F), Refusal);
  CHECK_THROWS_AS(tensor.set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, 2), Refusal);
  tensor.set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
  tensor.set(CUDNN_ATTR_TENSOR_DIMENSIONS, ones);
  tensor.set(CUDNN_ATTR_TENSOR_STRIDES, ones);
  tensor.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, 1);
  CHECK_THROWS_AS(tensor.finalize(), Refusal);
  tensor.set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, 4);
  tensor.finalize();
  CHECK_THROWS_AS(tensor.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, 2), Refusal);
}

/// Enters the first GPU's primary context, as kiln does before it makes a handle.
void make_handle() {
  const jit::SharedLibrary library{dlopen("libcuda.so.1", RTLD_LAZY), "libcuda.so.1"};
  if (library.handle == nullptr) throw Error("there is no NVIDIA driver");
  const KILN_DRIVER_FUNCTION(cuInit);
  const KILN_DRIVER_FUNCTION(cuDevicePrimaryCtxRetain);
  const KILN_DRIVER_FUNCTION(cuCtxSetCurrent);
  CUcontext context = nullptr;
  if (cuInit(0) != CUDA_SUCCESS || cuDevicePrimaryCtxRetain(&context, 0) != CUDA_SUCCESS ||
      cuCtxSetCurrent(context) != CUDA_SUCCESS)
    throw Error("the driver offers no GPU");
  require_success(api()->cudnnCreate(&site.handle));
}

// Descriptions of GPUs came with cuDNN 9.8.
#if CUDNN_VERSION >= 90800
bool has_descriptions() {
  const jit::SharedLibrary& library = api()->library;
  const KILN_DRIVER_FUNCTION(cudnnGetVersion);
  return cudnnGetVersion() >= 90800;
}

Descriptor read_description(const char* path) {
  std::string json;
  if (!std::getline(std::ifstream(path), json, '\0')) throw Error(fmt::format("cannot read '{}'", path));
  Descriptor properties(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
  properties.set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, json.size(), json.data());
  properties.finalize();
  return properties;
}

void print_description() {
  Descriptor properties(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
  properties.set(CUDNN_ATTR_DEVICEPROP_DEVICE_ID, CUDNN_TYPE_INT32, 0);
  properties.finalize();
  std::vector<char> json =
      properties.read_all<char>(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR);
  json.push_back('\0');
  fmt::print("\n```json\n{}\n```\n", json.data());
}
#else
bool has_descriptions() { return false; }
Descriptor read_description(const char* /*path*/) { throw Error("the header is too old"); }
void print_description() {}
#endif

int run(const std::string& argument) {
  const bool has_gpu = argument == "--this-gpu" || argument == "--simulated";
  if (api() == nullptr || (!has_gpu && !has_descriptions())) {
    fmt::print("skipped: cuDNN {}or later is not installed\n", has_gpu ? "9 " : "9.8 ");
    return meson_skip_code;
  }
  std::optional<Descriptor> properties;
  if (has_gpu) {
    make_handle();
  } else {
    site.properties = &properties.emplace(read_description(argument.c_str()));
  }
  doctest::Context context;
  context.setOption("no-intro", true);
  if (argument != "--this-gpu") return context.run();

  // As Markdown, for gpu-check's report.
  fmt::print("```\n");
  const int status = context.run();
  fmt::print("```\n");
  if (has_descriptions()) print_description();
  return status;
}

}  // namespace
}  // namespace kiln::backend::cuda::cudnn

int main(int argc, char** argv) try {
  // gpu-check keeps what was said before a crash or a hang.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  if (argc != 2) throw kiln::Error("usage: cudnn-plan-tests DEVICE.json | --this-gpu | --simulated");
  return kiln::backend::cuda::cudnn::run(argv[1]);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
