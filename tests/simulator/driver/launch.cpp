// Checking a launch and queuing it.
#include <cstring>

#include "driver/address_space.h"
#include "driver/hazards.h"
#include "driver/modules.h"
#include "driver/queue.h"

using namespace sim;

namespace {

void check_extent(const char* what, const std::array<uint32_t, 3>& extent,
                  const std::array<uint32_t, 3>& limit) {
  for (size_t axis = 0; axis < 3; ++axis) {
    if (extent[axis] != 0 && extent[axis] <= limit[axis]) continue;
    refuse(CUDA_ERROR_INVALID_VALUE, "a {} of [{}, {}, {}]; each size must be from 1 up to [{}, {}, {}]",
           what, extent[0], extent[1], extent[2], limit[0], limit[1], limit[2]);
  }
}

void check_shape(const Kernel& kernel, const Launch& launch) {
  check_extent("grid", launch.grid, max_grid);
  check_extent("block", launch.block, max_block);
  const std::string& name = kernel.program.name;
  const int64_t threads = int64_t{launch.block[0]} * launch.block[1] * launch.block[2];
  if (threads > kernel.launch_bound) {
    refuse(CUDA_ERROR_INVALID_VALUE, "a block of {} threads; {} allows {}", threads, name,
           kernel.launch_bound);
  }
  const auto& required = kernel.required_block;
  if (required[0] != 0 && !std::equal(required.begin(), required.end(), launch.block.begin())) {
    refuse(CUDA_ERROR_INVALID_VALUE, "{} needs a block of [{}, {}, {}]", name, required[0], required[1],
           required[2]);
  }
  if (threads > kernel.threads_that_fit()) {
    refuse(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "{} threads of {} with {} registers each do not fit", threads,
           name, kernel.resources.registers);
  }
  if (int64_t{launch.dynamic_shared_bytes} > kernel.dynamic_shared_limit) {
    refuse(CUDA_ERROR_INVALID_VALUE, "{} bytes of dynamic shared memory; {} allows {}",
           launch.dynamic_shared_bytes, name, kernel.dynamic_shared_limit);
  }
}

std::vector<std::byte> packed_parameters(const Program& program, void** extra) {
  const std::byte* buffer = nullptr;
  const size_t* size = nullptr;
  for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = static_cast<const std::byte*>(extra[1]);
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) size = static_cast<const size_t*>(extra[1]);
  }
  if (buffer == nullptr || size == nullptr)
    refuse(CUDA_ERROR_INVALID_VALUE, "extra needs a buffer and its size");
  if (*size != program.parameter_bytes) {
    refuse(CUDA_ERROR_INVALID_VALUE, "{} bytes of parameters; {} takes {}", *size, program.name,
           program.parameter_bytes);
  }
  return {buffer, buffer + *size};
}

std::vector<std::byte> gather_parameters(const Program& program, void** pointers, void** extra) {
  if (pointers != nullptr && extra != nullptr)
    refuse(CUDA_ERROR_INVALID_VALUE, "both kernelParams and extra are given");
  if (extra != nullptr) return packed_parameters(program, extra);
  std::vector<std::byte> bytes(program.parameter_bytes);
  for (size_t i = 0; i < program.parameters.size(); ++i) {
    if (pointers == nullptr || pointers[i] == nullptr)
      refuse(CUDA_ERROR_INVALID_VALUE, "parameter {} is missing", i);
    std::memcpy(&bytes[program.parameters[i].offset], pointers[i], program.parameters[i].size);
  }
  return bytes;
}

void run(const Kernel& kernel, const Launch& launch) {
  if (kernel.unloaded)
    refuse(CUDA_ERROR_LAUNCH_FAILED, "the module of {} has been unloaded", kernel.program.name);
  GlobalMemory memory;
  memory.find = [&](uint64_t address, size_t bytes) {
    return reachable_region(*kernel.context, address, bytes);
  };
  memory.count_sectors = driver().count_sectors;
  execute(kernel.program, launch, memory);
  if (!memory.hazard.empty()) report_hazard(kernel.program.name, memory.hazard);
  driver().counters.sectors_read += memory.sectors_read;
  driver().counters.sectors_written += memory.sectors_written;
  driver().counters.atomics += memory.atomics;
}

std::shared_ptr<const Kernel> kernel_to_run(CUfunction function) {
  const auto& [prefix, replacement] = driver().replacement;
  const bool is_replaced = replacement != nullptr && Kernels::get(function)->program.name.starts_with(prefix);
  return Kernels::get(is_replaced ? replacement : function);
}

}  // namespace

CUresult cuLaunchKernel(CUfunction function, unsigned int grid_x, unsigned int grid_y, unsigned int grid_z,
                        unsigned int block_x, unsigned int block_y, unsigned int block_z,
                        unsigned int shared_bytes, CUstream handle, void** parameters, void** extra) {
  return call_in_context(__func__, [&](Context& context) {
    const std::shared_ptr<const Kernel> kernel = kernel_to_run(function);
    const auto stream = stream_of(context, handle);
    if (kernel->context != &context || &stream->context != &context) {
      refuse(CUDA_ERROR_INVALID_HANDLE, "the {} does not belong to the current context",
             kernel->context != &context ? "function" : "stream");
    }
    Launch launch{{grid_x, grid_y, grid_z},
                  {block_x, block_y, block_z},
                  shared_bytes,
                  gather_parameters(kernel->program, parameters, extra)};
    check_shape(*kernel, launch);
    ++driver().counters.launches;
    driver().last_kernel = kernel->program.name;
    driver().counters.launches_with_stack += kernel->resources.stack_bytes > 0 ? 1 : 0;
    submit(stream, [kernel, launch = std::move(launch)] { run(*kernel, launch); });
  });
}
