// Loading modules, and the attributes of their functions.
#include "driver/modules.h"

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "driver/address_space.h"
#include "driver/queue.h"
#include "poison.h"

using namespace sim;

namespace {

struct Module {
  Context* context = nullptr;
  std::map<std::string, CUfunction> kernels;
  std::map<std::string, Region> variables;
};

using Modules = Handles<CUmodule, Module>;

Cubin cubin_for_this_device(const void* image) {
  Cubin cubin = read_cubin(image);
  const int device = driver().machine.architecture;
  if (cubin.architecture / 10 != device / 10 || cubin.architecture > device) {
    refuse(CUDA_ERROR_NO_BINARY_FOR_GPU, "a cubin for sm_{} does not run on sm_{}", cubin.architecture,
           device);
  }
  if (cubin.ptx.empty()) {
    refuse(
        CUDA_ERROR_INVALID_IMAGE,
        "the cubin holds no PTX for the simulator to run; compile it with -lineinfo (set KILN_LINEINFO=1)");
  }
  return cubin;
}

/// CUDA 12 writes and reads PTX 8, and CUDA 13 PTX 9.
bool is_newer_than_driver(const Source& source) {
  return source.version / 10 > driver().machine.driver_version / 1000 - 4;
}

void check_ptx_fits_driver(const Source& source) {
  const Machine& machine = driver().machine;
  if (source.architecture > machine.architecture) {
    refuse(CUDA_ERROR_INVALID_PTX, "PTX for sm_{} does not run on sm_{}", source.architecture,
           machine.architecture);
  }
  if (is_newer_than_driver(source)) {
    refuse(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "PTX {}.{} is too new", source.version / 10,
           source.version % 10);
  }
}

void place_variables(Source& source, Module& module) {
  for (auto& [name, variable] : source.variables) {
    if (variable.space != Space::global && variable.space != Space::constant) continue;
    Region& region = allocate(*module.context, variable.size, Allocation::Kind::module_variable).region;
    region.writable = variable.space == Space::global;
    std::fill_n(region.host, region.size, std::byte{0});
    std::copy(variable.initial.begin(), variable.initial.end(), region.host);
    variable.address = region.base;
    module.variables[std::string(name)] = region;
  }
  for (const auto& [name, variable] : source.variables) {
    for (const auto& [offset, pointer] : variable.pointers) {
      const auto pointee = source.variables.find(pointer.first);
      if (pointee == source.variables.end()) bad_ptx("{} points to the unknown '{}'", name, pointer.first);
      const uint64_t address = pointee->second.address + static_cast<uint64_t>(pointer.second);
      std::memcpy(module.variables[std::string(name)].host + offset, &address, sizeof address);
    }
  }
}

std::shared_ptr<Kernel> make_kernel(const Context& context, const Source& source, const Function& function) {
  auto kernel = std::make_shared<Kernel>();
  kernel->context = &context;
  kernel->program = translate(source, function);
  kernel->launch_bound = function.max_threads;
  kernel->required_block = function.required_block;
  kernel->dynamic_shared_limit = default_shared_limit - static_cast<int>(kernel->program.shared_bytes);
  if (kernel->dynamic_shared_limit < 0) {
    bad_ptx("{} declares {} bytes of shared memory; the limit is {}", function.name,
            kernel->program.shared_bytes, default_shared_limit);
  }
  return kernel;
}

CUmodule load(Context& context, const void* image) {
  if (image == nullptr) refuse(CUDA_ERROR_INVALID_VALUE, "a null image");
  const bool compiled = is_cubin(image);
  Cubin cubin = compiled ? cubin_for_this_device(image) : Cubin{0, static_cast<const char*>(image), {}};
  Source source(std::move(cubin.ptx));
  if (!compiled) check_ptx_fits_driver(source);
  if (is_newer_than_driver(source)) {
    refuse(CUDA_ERROR_INVALID_IMAGE, "the cubin is from a newer major version of CUDA than the driver");
  }
  const auto module = std::make_shared<Module>();
  module->context = &context;
  place_variables(source, *module);
  for (const auto& [name, function] : source.functions) {
    if (!function.is_kernel) continue;
    const auto kernel = make_kernel(context, source, function);
    kernel->resources = cubin.kernels[std::string(name)];
    module->kernels[std::string(name)] = Kernels::add(kernel);
  }
  ++driver().counters.module_loads;
  return Modules::add(module);
}

int attribute_of(const Kernel& kernel, CUfunction_attribute attribute) {
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return std::min(static_cast<int>(kernel.launch_bound), kernel.threads_that_fit());
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
      return static_cast<int>(kernel.program.shared_bytes);
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
      return kernel.resources.stack_bytes;
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
      return kernel.resources.registers;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return kernel.dynamic_shared_limit;
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
      return driver().machine.architecture;
    default:
      refuse(CUDA_ERROR_NOT_SUPPORTED, "attribute {} is not simulated", static_cast<int>(attribute));
  }
}

int warps_whose_registers_fit(const Kernel& kernel) {
  // Each of four partitions hands out its registers to warps in units of 256.
  const auto per_warp =
      round_up(static_cast<size_t>(std::max(kernel.resources.registers, 1)) * warp_size, 256);
  return 4 * (registers_per_block / 4 / static_cast<int>(per_warp));
}

}  // namespace

int sim::Kernel::threads_that_fit() const { return warps_whose_registers_fit(*this) * warp_size; }

CUresult cuModuleLoadData(CUmodule* handle, const void* image) {
  return call_in_context(__func__, [&](Context& context) { result(handle) = load(context, image); });
}

CUresult cuModuleLoadDataEx(CUmodule* handle, const void* image, unsigned int count, CUjit_option* options,
                            void** values) {
  const CUresult code = cuModuleLoadData(handle, image);
  char* log = nullptr;
  size_t log_size = 0;
  for (unsigned int i = 0; i < count; ++i) {
    if (options[i] == CU_JIT_ERROR_LOG_BUFFER) log = static_cast<char*>(values[i]);
    if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) log_size = reinterpret_cast<size_t>(values[i]);
  }
  if (log != nullptr)
    std::snprintf(log, log_size, "%s", code == CUDA_SUCCESS ? "" : kiln_sim_last_violation());
  return code;
}

CUresult cuModuleUnload(CUmodule handle) {
  return call_in_context(__func__, [&](Context&) {
    const Module& module = *Modules::get(handle);
    finish_all(*module.context);
    for (const auto& [name, kernel] : module.kernels) {
      Kernels::get(kernel)->unloaded = true;
      Kernels::remove(kernel);
    }
    for (const auto& [name, region] : module.variables)
      release(region.base, Allocation::Kind::module_variable);
    Modules::remove(handle);
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
  return call_in_context(__func__, [&](Context&) {
    const auto& kernels = Modules::get(handle)->kernels;
    if (!kernels.contains(name)) answer(CUDA_ERROR_NOT_FOUND);
    result(function) = kernels.at(name);
  });
}

CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* bytes, CUmodule handle, const char* name) {
  return call_in_context(__func__, [&](Context&) {
    const auto& variables = Modules::get(handle)->variables;
    if (!variables.contains(name)) answer(CUDA_ERROR_NOT_FOUND);
    if (address != nullptr) *address = variables.at(name).base;
    if (bytes != nullptr) *bytes = variables.at(name).size;
  });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  return call_in_context(__func__,
                         [&](Context&) { result(value) = attribute_of(*Kernels::get(function), attribute); });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return call_in_context(__func__, [&](Context&) {
    Kernel& kernel = *Kernels::get(function);
    if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) return;
    const int room = driver().machine.max_shared_bytes() - static_cast<int>(kernel.program.shared_bytes);
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value < 0 || value > room) {
      refuse(CUDA_ERROR_INVALID_VALUE, "attribute {} cannot be {}", static_cast<int>(attribute), value);
    }
    kernel.dynamic_shared_limit = value;
  });
}

#if CUDA_VERSION >= 12040
CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t* offset, size_t* size) {
  return call_in_context(__func__, [&](Context&) {
    const auto& parameters = Kernels::get(function)->program.parameters;
    if (index >= parameters.size()) answer(CUDA_ERROR_INVALID_VALUE);
    result(offset) = parameters[index].offset;
    if (size != nullptr) *size = parameters[index].size;
  });
}
#endif

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction function, int threads,
                                                     size_t dynamic_shared_bytes) {
  return call_in_context(__func__, [&](Context&) {
    if (threads <= 0) refuse(CUDA_ERROR_INVALID_VALUE, "a block of {} threads", threads);
    const Kernel& kernel = *Kernels::get(function);
    const Machine& machine = driver().machine;
    const auto shared =
        static_cast<int>(std::max<size_t>(kernel.program.shared_bytes + dynamic_shared_bytes, 1));
    const int resident = std::min(machine.max_threads_per_multiprocessor(), kernel.threads_that_fit());
    const auto padded = static_cast<int>(round_up(static_cast<size_t>(threads), warp_size));
    result(blocks) = std::min({16, resident / padded, machine.max_shared_bytes() / shared});
  });
}
