// kiln's side of the GPU benchmarks. It speaks the protocol of ../worker.cpp, and worker.py is PyTorch's
// side.
//
// To add a case, give it the same group and name in both.

#include <cuda.h>
#include <dlfcn.h>
#include <kiln/kiln.h>

#include <chrono>
#include <functional>
#include <iostream>
#include <utility>

#include "attention.h"
#include "layers.h"

namespace {

#define QUOTED(name) #name
#define DRIVER(name) \
  reinterpret_cast<decltype(&(name))>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), QUOTED(name)))

void check(CUresult result) {
  if (result != CUDA_SUCCESS) throw std::runtime_error("the driver answered " + std::to_string(result));
}

/// Makes the primary context current, and returns kiln's stream.
CUstream enter_context() {
  CUcontext context = nullptr;
  check(DRIVER(cuDevicePrimaryCtxRetain)(&context, kiln::default_device().index()));
  check(DRIVER(cuCtxSetCurrent)(context));
  return static_cast<CUstream>(kiln::current_stream().native());
}

Work bare_copy(const Tensor& from) {
  return [from, to = kiln::empty_like(from), stream = enter_context(), copy = DRIVER(cuMemcpyDtoDAsync)] {
    const auto address = [](const Tensor& tensor) {
      return reinterpret_cast<CUdeviceptr>(tensor.data_ptr());
    };
    check(copy(address(to), address(from), from.numel() * sizeof(float), stream));
    return to;
  };
}

/// A launch of an empty kernel with its context already current: the least that any library can do.
Work bare_launch() {
  CUstream stream = enter_context();
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  check(DRIVER(cuModuleLoadData)(
      &module, ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry nothing() { ret; }"));
  check(DRIVER(cuModuleGetFunction)(&function, module, "nothing"));
  return [=, result = input({1}), launch = DRIVER(cuLaunchKernel)] {
    check(launch(function, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, nullptr));
    return result;
  };
}

std::vector<Case> all_cases(std::int64_t side) {
  const auto matrix = [side](int period = 1021) { return input({side, side}, period); };
  return {
      {"baseline", "copy", 2, [=] { return bare_copy(matrix()); }},
      {"baseline", "launch", 0, bare_launch},

      {"large", "add", 3, [=]() -> Work { return [a = matrix(), b = matrix(509)] { return a + b; }; }},
      {"large", "in-place add", 3,
       [=]() -> Work { return [a = matrix(), b = matrix(509)] { return a.add_(b); }; }},
      {"large", "broadcast add", 2,
       [=]() -> Work { return [a = matrix(), b = input({side})] { return a + b; }; }},
      {"large", "exp", 2, [=]() -> Work { return [a = matrix()] { return a.exp(); }; }},
      {"large", "tanh", 2, [=]() -> Work { return [a = matrix()] { return a.tanh(); }; }},
      {"large", "float16 times a number", 1,
       [=]() -> Work { return [a = matrix().to(kiln::float16)] { return a * 3; }; }},
      {"large", "unaligned times a number", 2,
       [=]() -> Work { return [a = matrix().view({-1}).narrow(0, 1, side * side - 1)] { return a * 3; }; }},
      {"large", "transposed add", 3,
       [=]() -> Work { return [a = matrix(), b = matrix(509).t()] { return a + b; }; }},
      {"large", "transposed copy", 2,
       [=]() -> Work { return [a = matrix().t()] { return a.contiguous(); }; }},
      {"large", "sum over dimension 0", 1,
       [=]() -> Work { return [a = matrix().abs()] { return a.sum(0); }; }},
      {"large", "sum over dimension 1", 1,
       [=]() -> Work { return [a = matrix().abs()] { return a.sum(1); }; }},
      {"large", "sum of all", 1, [=]() -> Work { return [a = matrix().abs()] { return a.sum(); }; }},
      {"large", "softmax", 2, [=]() -> Work { return [a = matrix()] { return a.softmax(1); }; }},

      {"small", "0-dim add", 0, []() -> Work { return [a = input({}), b = input({})] { return a + b; }; }},
      {"small", "16-element add", 0,
       []() -> Work { return [a = input({16}), b = input({16})] { return a + b; }; }},
      {"small", "16 elements times a number", 0,
       []() -> Work { return [a = input({16})] { return a * 3; }; }},
      {"small", "8x8 transposed add", 0,
       []() -> Work {
         return [a = input({8, 8}), b = input({8, 8}).t()] { return a + b; };
       }},
      {"small", "8x8 row sum", 0,
       []() -> Work {
         return [a = input({8, 8})] { return a.sum(1); };
       }},
  };
}

void print_fingerprint(const Tensor& result) {
  const Tensor values = result.detach().reshape({-1}).to(kiln::float64);
  const Tensor weighted = values * input({values.numel()}, 251);
  std::cout << values.numel() << ' ' << values.norm().item<double>() << ' ' << weighted.sum().item<double>();
}

/// The host's time alone is taken in bursts that are too short to fill the GPU's queue.
double seconds_for(const Work& work, std::int64_t repetitions, bool host_only) {
  const std::int64_t burst = host_only ? 200 : repetitions;
  std::chrono::duration<double> total{};
  for (std::int64_t done = 0; done < repetitions; done += burst) {
    kiln::synchronize();
    const auto start = std::chrono::steady_clock::now();
    for (std::int64_t i = std::min(burst, repetitions - done); i > 0; --i) work();
    if (!host_only) kiln::synchronize();
    total += std::chrono::steady_clock::now() - start;
  }
  kiln::synchronize();
  return total.count();
}

void serve(std::int64_t side) {
  std::vector<Case> cases = all_cases(side);
  for (Case& each : layer_cases(side)) cases.push_back(std::move(each));
  for (Case& each : attention_cases(side)) cases.push_back(std::move(each));
  Work work;
  bool host_only = false;
  std::cout.precision(12);
  std::cout << "kiln on " << kiln::describe(kiln::default_device()) << std::endl;
  std::int64_t number = 0;
  for (std::string command; std::cin >> command; std::cout << std::endl) {
    if (command == "list") {
      for (const Case& each : cases) {
        std::cout << each.group << '|' << each.name << '|' << each.matrices * side * side * 4 << "|0\t";
      }
    } else if (command == "prepare" && std::cin >> number) {
      // Only the baselines find a context current, so kiln's times include entering and leaving it.
      if (std::exchange(work, {})) check(DRIVER(cuCtxSetCurrent)(nullptr));
      work = cases.at(number).prepare();
      host_only = cases[number].matrices == 0;
      print_fingerprint(work());
    } else if (command == "time" && std::cin >> number) {
      work();
      std::cout << seconds_for(work, number, host_only);
    }
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("expected the matrices' side; scripts/gpu-check runs this");
  kiln::set_default_device("cuda");
  serve(std::stoll(argv[1]));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
