#include "launch/attention/tensor_cores.h"

#include <algorithm>

#include "core/promotion.h"
#include "launch/trace.h"

namespace kiln::launch {
namespace {

void build_on_tensor_cores(RecipeBuilder& builder, const void* data) {
  const auto& kernel = *static_cast<const TensorCoreKernel*>(data);
  if (builder.promoted() == compute_dtype(builder.promoted()))
    fail(kernel.definition.name, "tensor cores take only half types");
  builder.recipe().family = kernel.definition.is_backward ? "attention_tensor_backward" : "attention_tensor";
  builder.recipe().constants = {{"head_width", kernel.head_width},
                                {"may_drop", kernel.may_drop},
                                {"cuda_own_size", kernel.own_size},
                                {"cuda_other_size", kernel.other_size},
                                {"cuda_tile_threads", TensorCoreKernel::threads},
                                {"cuda_shared_bytes", kernel.shared_bytes()}};
}

/// As shortcuts they are in every bundle that holds the plain kernel for a half type.
constexpr Definition on_tensor_cores(const TensorCoreKernel* kernel, std::string_view shortcut,
                                     bool is_backward = false) {
  return {.name = "attention",
          .build = build_on_tensor_cores,
          .data = kernel,
          .shortcut = shortcut,
          .is_backward = is_backward,
          .only_on = jit::Platform::cuda};
}

// The first that suits is taken. A warp that owns 32 rows reads half as much shared memory for each product
// as one that owns 16. Only the two gradients of wide keys leave no registers for that.
constinit const TensorCoreKernel tensor_core_kernels[6] = {
    {64, 128, 64, false, on_tensor_cores(tensor_core_kernels + 0, "tensor cores 64")},
    {128, 128, 64, false, on_tensor_cores(tensor_core_kernels + 1, "tensor cores 128")},
    {64, 128, 64, true, on_tensor_cores(tensor_core_kernels + 2, "tensor cores 64 dropout")},
    {128, 128, 64, true, on_tensor_cores(tensor_core_kernels + 3, "tensor cores 128 dropout")},
    {64, 128, 32, true, on_tensor_cores(tensor_core_kernels + 4, "tensor cores 64", true)},
    {128, 64, 32, true, on_tensor_cores(tensor_core_kernels + 5, "tensor cores 128", true)},
};

const Registration tensor_core_registration{
    &tensor_core_kernels[0].definition, &tensor_core_kernels[1].definition,
    &tensor_core_kernels[2].definition, &tensor_core_kernels[3].definition,
    &tensor_core_kernels[4].definition, &tensor_core_kernels[5].definition};

}  // namespace

std::uint32_t TensorCoreKernel::shared_bytes() const {
  const std::int64_t line = 2 * head_width + 16;
  const std::int64_t forward = (own_size + 2 * other_size) * line;
  // Backward has two matrices on each side, and two stages of the other side's rows with four floats each.
  return static_cast<std::uint32_t>(definition.is_backward ? 2 * forward + 2 * other_size * 16 : forward);
}

const TensorCoreKernel* tensor_core_kernel_for(const AttentionWork& work) {
  const templates::AttentionArguments& a = work.arguments;
  const bool has_dense_mask = a.mask_kind == templates::MaskKind::none || a.mask.column == 1 || a.keys == 1;
  if (work.dtype() == compute_dtype(work.dtype()) || !has_dense_mask ||
      work.gives(templates::gives_mask_gradient) || thread_options().general_only ||
      jit::architecture_number(backend::device_info(work.device()).target) < 80)
    return nullptr;
  for (const TensorCoreKernel& kernel : tensor_core_kernels) {
    if (kernel.definition.is_backward != work.is_backward() ||
        std::max(a.key_width, a.value_width) > kernel.head_width || (a.drop_below != 0 && !kernel.may_drop))
      continue;
    // Unlike the plain kernel's, a block has only one task.
    const std::int64_t blocks = work.heads() * divide_up(std::max(a.rows, a.keys), kernel.own_size);
    return blocks == 0 || blocks > INT32_MAX ? nullptr : &kernel;
  }
  return nullptr;
}

}  // namespace kiln::launch
