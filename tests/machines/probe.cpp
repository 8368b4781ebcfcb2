// gpu-probe             names the GPUs and NVIDIA's libraries, and computes one result on the default device
// gpu-probe --describe  only names them
// gpu-probe --vendors   multiplies and convolves in each floating-point dtype; KILN_LOG=vendor tells who did
// it

#include <dlfcn.h>
#include <fmt/core.h>
#include <kiln/kiln.h>

#include <algorithm>

#include "jit/nvidia_library.h"

namespace {

using kiln::jit::SharedLibrary;

/// For functions that return a version as one number.
template <int major_unit>
std::string dotted(std::size_t version) {
  return fmt::format("{}.{}.{}", version / major_unit, version % major_unit / 100, version % 100);
}

template <class Signature>
Signature* function(const SharedLibrary& library, const char* name) {
  return reinterpret_cast<Signature*>(library.require(name));
}

std::string nvrtc_version(const SharedLibrary& library) {
  int major = 0;
  int minor = 0;
  function<int(int*, int*)>(library, "nvrtcVersion")(&major, &minor);
  return fmt::format("{}.{}", major, minor);
}

std::string cublas_version(const SharedLibrary& library) {
  if (library.find("cublasLtGetVersion") == nullptr) return "no version";
  return dotted<10000>(function<std::size_t()>(library, "cublasLtGetVersion")());
}

std::string cudnn_version(const SharedLibrary& library) {
  return dotted<10000>(function<std::size_t()>(library, "cudnnGetVersion")());
}

std::string nccl_version(const SharedLibrary& library) {
  if (library.find("ncclGetVersion") == nullptr) return "no version";
  int version = 0;
  function<int(int*)>(library, "ncclGetVersion")(&version);
  return dotted<10000>(version);
}

void print_library(const char* name, const std::vector<std::string>& files,
                   std::string (*version_of)(const SharedLibrary&)) {
  try {
    const SharedLibrary library = kiln::jit::open_nvidia_library(files);
    fmt::print("{}: {} ({})\n", name, version_of(library), library.path);
  } catch (const std::runtime_error& error) {
    fmt::print("{}: {}\n", name, error.what());
  }
}

void print_driver() {
  const SharedLibrary driver{dlopen("libcuda.so.1", RTLD_LAZY), "libcuda.so.1"};
  if (driver.handle == nullptr) return fmt::print("driver: none\n");
  int version = 0;
  function<int(int*)>(driver, "cuDriverGetVersion")(&version);
  kiln::jit::set_preferred_cuda_major(version / 1000);
  fmt::print("driver: for CUDA {}.{}{}\n", version / 1000, version % 1000 / 10,
             driver.find("kiln_sim_counters") != nullptr ? ", simulated" : "");
}

/// The driver's own generation of a library first.
std::vector<std::string> generations(const std::string& stem) {
  return {stem + std::to_string(kiln::jit::preferred_cuda_major()), stem + "13", stem + "12"};
}

/// The sizes suit tensor cores, and the sums are exact in every dtype.
int multiply_and_convolve() {
  int wrong = 0;
  const auto expect = [&](const char* what, const kiln::Tensor& result, double value) {
    const std::vector<double> values = result.to_vector<double>();
    const bool right = std::all_of(values.begin(), values.end(), [&](double each) { return each == value; });
    fmt::print("{} in {}: {}\n", what, kiln::to_string(result.dtype()), right ? "right" : "WRONG");
    wrong += right ? 0 : 1;
  };
  for (const kiln::DType dtype : {kiln::float16, kiln::bfloat16, kiln::float32, kiln::float64}) {
    const kiln::Tensor matrix = kiln::ones({32, 32}, {.dtype = dtype});
    expect("a product with a bias", kiln::linear(matrix, matrix, matrix[0]), 33);
    const kiln::Tensor x = kiln::ones({2, 32, 2, 2}, {.dtype = dtype, .requires_grad = true});
    const kiln::Tensor w = kiln::ones({32, 32, 1, 1}, {.dtype = dtype, .requires_grad = true});
    const kiln::Tensor y = kiln::conv2d(x, w);
    y.backward(kiln::ones_like(y));
    expect("a convolution", y.detach(), 32);
    expect("its input's gradient", x.grad(), 32);
    expect("its weight's gradient", w.grad(), 8);
  }
  return wrong == 0 ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) try {
  // gpu-check keeps what was said before a crash.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const std::string_view mode = argc > 1 ? argv[1] : "";
  if (mode == "--vendors") return multiply_and_convolve();
  print_driver();
  for (int index = 0; index < kiln::cuda_device_count(); ++index) {
    fmt::print("GPU {}: {}\n", index, kiln::describe({kiln::DeviceType::cuda, index}));
  }
  print_library("NVRTC", generations("libnvrtc.so."), nvrtc_version);
  print_library("cuBLASLt", generations("libcublasLt.so."), cublas_version);
  print_library("cuDNN", {"libcudnn.so.9"}, cudnn_version);
  print_library("NCCL", {"libnccl.so.2"}, nccl_version);
  if (kiln::best_device().is_cpu()) fmt::print("no GPU because: {}\n", kiln::cuda_unavailable_reason());
  if (mode == "--describe") return 0;
  const kiln::Tensor sum = kiln::arange(5).sum();
  fmt::print("0 + 1 + 2 + 3 + 4: {} on {}\n", sum.item<int>(), kiln::to_string(sum.device()));
  return sum.item<int>() == 10 ? 0 : 1;
} catch (const std::exception& error) {
  fmt::print("error: {}\n", error.what());
  return 1;
}
