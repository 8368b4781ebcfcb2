// A user's __global__ function. It is compiled as a device function that a generated kernel calls, so that
// the compiler checks the arguments against its parameters.

#include "kiln/kernel.h"
#include "launch/call.h"
#include "launch/interned.h"
#include "ops/fusion/user_kernel.h"

namespace kiln {
namespace {

void build_cuda_kernel(launch::RecipeBuilder& builder, const void* data) {
  const auto& kernel = *static_cast<const UserKernel*>(data);
  std::string arguments;
  for (int i = 0; i < builder.argument_count(); ++i) {
    if (i != 0) arguments += ", ";
    arguments += builder.role(i) == launch::Role::table ? "kiln_pointer(" + builder.table(i).name + ")"
                                                        : builder.value(i).node().text;
  }
  builder.recipe().family = "user";
  builder.recipe().snippet = fmt::format(
      "#include \"cuda/user.cuh\"\nnamespace user {{\n{}}}  // namespace user\n"
      "KILN_INLINE void kiln_call(const Context& context) {{ user::{}({}); }}",
      kernel.marked_source(), kernel.fields.name, arguments);
}

struct Source : UserKernel {
  explicit Source(std::string_view stored)
      : UserKernel(stored,
                   {.name = {}, .build = build_cuda_kernel, .kind = "cuda", .only_on = jit::Platform::cuda}) {
  }
};

const launch::ReaderRegistration cuda_kernel_reader{
    "cuda",
    [](std::string_view text) -> const launch::Definition& { return interned<Source>(text).definition; }};

std::array<std::uint32_t, 3> checked_extent(OpName name, std::string_view what, const Dims& sizes,
                                            std::int64_t least, const Dims& most) {
  std::array<std::uint32_t, 3> extent{1, 1, 1};
  if (sizes.empty() || sizes.size() > 3) fail(name, "the {} must have 1 to 3 sizes, got {}", what, sizes);
  for (int d = 0; d < sizes.size(); ++d) {
    if (sizes[d] < least || sizes[d] > most[d])
      fail(name, "the {}'s sizes must be from {} to {}, got {}", what, least, most, sizes);
    extent[d] = static_cast<std::uint32_t>(sizes[d]);
  }
  return extent;
}

launch::Geometry checked_geometry(OpName name, const LaunchOptions& options) {
  constexpr std::int64_t max_threads = 1024;
  constexpr std::int64_t max_shared_bytes = 1 << 20;
  launch::Geometry geometry;
  geometry.grid = checked_extent(name, "grid", options.grid, 0, {INT32_MAX, 65535, 65535});
  geometry.block = checked_extent(name, "block", options.block, 1, {max_threads, max_threads, 64});
  if (product(options.block) > max_threads)
    fail(name, "a block has at most {} threads, got {}", max_threads, options.block);
  if (options.shared_bytes < 0 || options.shared_bytes > max_shared_bytes)
    fail(name, "no GPU has {} bytes of shared memory", options.shared_bytes);
  geometry.shared_bytes = static_cast<std::uint32_t>(options.shared_bytes);
  return geometry;
}

Device checked_device(OpName name, List<Operand> arguments) {
  std::optional<Device> device;
  for (const Operand& argument : arguments) {
    const auto position = &argument - arguments.data();
    if (argument.is_absent()) fail(name, "argument {} must be a tensor or a number", position);
    if (!argument.is_tensor()) continue;
    const TensorImpl& tensor = impl(argument.tensor(), name);
    if (!tensor.device.is_cuda())
      fail(name, "a CUDA kernel needs tensors on a GPU, but argument {} is on {}", position, tensor.device);
    if (!is_contiguous(tensor.shape, tensor.strides)) {
      fail(name, "argument {} (shape {}, strides {}) must be contiguous", position, tensor.shape,
           tensor.strides);
    }
    device = tensor.device;
  }
  return device.value_or(default_device().is_cuda() ? default_device() : Device(DeviceType::cuda));
}

}  // namespace

CudaKernel::CudaKernel(const std::string& name, const std::string& source)
    : kernel_(&interned<Source>(UserKernel::to_text({.name = name, .source = source}))) {}

void CudaKernel::launch(const LaunchOptions& options, List<Operand> arguments) const {
  const OpName name = kernel_->fields.name;
  const launch::Geometry geometry = checked_geometry(name, options);
  launch::Call call(kernel_->definition, checked_device(name, arguments));
  for (const Operand& argument : arguments) {
    if (argument.is_tensor()) {
      // The kernel may write to it, which counts no version.
      impl(argument.tensor()).storage->set_exposed(true);
      call.table(argument.tensor());
    } else {
      call.number(argument.number(), argument.number().dtype());
    }
  }
  try {
    call.run_template(geometry);
  } catch (const Error& error) {
    kernel_->rethrow(error);
  }
}

}  // namespace kiln
