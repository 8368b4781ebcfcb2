// cuBLASLt's products. It is column-major, so it is asked for the transpose: out' = b' * a'.

#include <cublasLt.h>
#include <fmt/core.h>

#include <map>

#include "backends/cuda/gpu.h"
#include "backends/cuda/vendor_log.h"
#include "backends/errors.h"
#include "backends/gemm.h"
#include "backends/optional_library.h"

namespace kiln::backend::cuda {
namespace {

/// What NVIDIA recommends for Hopper. A product takes only what its algorithm asks for.
constexpr std::uint64_t max_workspace_bytes = 32 << 20;
constexpr std::size_t max_plans = 4096;

struct Api {
  jit::SharedLibrary library;

  KILN_DRIVER_FUNCTION(cublasLtCreate);
  KILN_DRIVER_FUNCTION(cublasLtMatmul);
  KILN_DRIVER_FUNCTION(cublasLtMatmulAlgoGetHeuristic);
  KILN_DRIVER_FUNCTION(cublasLtMatmulDescCreate);
  KILN_DRIVER_FUNCTION(cublasLtMatmulDescDestroy);
  KILN_DRIVER_FUNCTION(cublasLtMatmulDescSetAttribute);
  KILN_DRIVER_FUNCTION(cublasLtMatmulPreferenceCreate);
  KILN_DRIVER_FUNCTION(cublasLtMatmulPreferenceDestroy);
  KILN_DRIVER_FUNCTION(cublasLtMatmulPreferenceSetAttribute);
  KILN_DRIVER_FUNCTION(cublasLtMatrixLayoutCreate);
  KILN_DRIVER_FUNCTION(cublasLtMatrixLayoutDestroy);
  KILN_DRIVER_FUNCTION(cublasLtMatrixLayoutSetAttribute);
};

jit::SharedLibrary search() {
  // A library newer than the driver would open, and then fail.
  if (jit::preferred_cuda_major() < 13) return jit::open_nvidia_library({"libcublasLt.so.12"});
  return jit::open_nvidia_library({"libcublasLt.so.13", "libcublasLt.so.12"});
}

/// Null without the library.
const Api* api() {
  static const Api* const functions = with_kiln_errors([]() -> const Api* {
    const auto library = open_optional_library("KILN_CUBLASLT_LIBRARY", search);
    return library ? new Api{*library} : nullptr;
  });
  return functions;
}

struct Destroy {
  void operator()(cublasLtMatmulDesc_t operation) const { api()->cublasLtMatmulDescDestroy(operation); }
  void operator()(cublasLtMatrixLayout_t layout) const { api()->cublasLtMatrixLayoutDestroy(layout); }
  void operator()(cublasLtMatmulPreference_t preference) const {
    api()->cublasLtMatmulPreferenceDestroy(preference);
  }
  void operator()(Block* block) const { release(block); }
};

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy>;

/// Thrown within this file when the library fails or has no algorithm.
struct Refusal {
  Refused why;
};

void require_success(cublasStatus_t status, std::string_view step = "describing the product") {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw Refusal{fmt::format("{} gave status {}", step, static_cast<int>(status))};
}

template <class T>
void set(const Owned<cublasLtMatmulDesc_t>& operation, cublasLtMatmulDescAttributes_t name, T value) {
  require_success(api()->cublasLtMatmulDescSetAttribute(operation.get(), name, &value, sizeof value));
}

template <class T>
void set(const Owned<cublasLtMatrixLayout_t>& layout, cublasLtMatrixLayoutAttribute_t name, T value) {
  require_success(api()->cublasLtMatrixLayoutSetAttribute(layout.get(), name, &value, sizeof value));
}

template <class T>
void set(const Owned<cublasLtMatmulPreference_t>& preference, cublasLtMatmulPreferenceAttributes_t name,
         T value) {
  require_success(api()->cublasLtMatmulPreferenceSetAttribute(preference.get(), name, &value, sizeof value));
}

cudaDataType data_type(DType dtype) {
  if (dtype == float16) return CUDA_R_16F;
  if (dtype == bfloat16) return CUDA_R_16BF;
  return dtype == float32 ? CUDA_R_32F : CUDA_R_64F;
}

/// The largest power of two, up to the 256 that the library assumes, that divides `bits`.
std::uint32_t alignment_of(std::uint64_t bits) { return 1U << __builtin_ctzll(bits | 256); }

/// What the start of every dense run of every matrix is aligned to.
std::uint32_t alignment_of(const GemmOperand& operand, DType dtype) {
  const std::uint64_t steps = (operand.leading | operand.batch_stride) * element_size(dtype);
  return alignment_of(reinterpret_cast<std::uintptr_t>(operand.data) | steps);
}

/// `rows` and `columns` are those of the row-major operand.
Owned<cublasLtMatrixLayout_t> make_layout(const Gemm& gemm, const GemmOperand& operand, std::int64_t rows,
                                          std::int64_t columns) {
  if (!operand.transposed) std::swap(rows, columns);
  cublasLtMatrixLayout_t made = nullptr;
  require_success(
      api()->cublasLtMatrixLayoutCreate(&made, data_type(gemm.dtype), rows, columns, operand.leading));
  Owned<cublasLtMatrixLayout_t> layout(made);
  set<std::int32_t>(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(gemm.batch));
  set<std::int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, operand.batch_stride);
  return layout;
}

Owned<cublasLtMatmulDesc_t> make_operation(const Gemm& gemm) {
  const bool is_double = gemm.dtype == float64;
  cublasLtMatmulDesc_t made = nullptr;
  // Not CUBLAS_COMPUTE_32F_FAST_TF32, which drops 13 bits of each float32.
  require_success(api()->cublasLtMatmulDescCreate(&made, is_double ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F,
                                                  is_double ? CUDA_R_64F : CUDA_R_32F));
  Owned<cublasLtMatmulDesc_t> operation(made);
  set<std::int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSA, gemm.b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set<std::int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSB, gemm.a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (gemm.bias != nullptr) {
    set<std::uint32_t>(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    // The heuristics read its alignment.
    set(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, gemm.bias);
  }
  return operation;
}

Owned<cublasLtMatmulPreference_t> make_preference(const Gemm& gemm) {
  cublasLtMatmulPreference_t made = nullptr;
  require_success(api()->cublasLtMatmulPreferenceCreate(&made));
  Owned<cublasLtMatmulPreference_t> preference(made);
  set(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, max_workspace_bytes);
  // The other schemes add partial sums in the output's precision.
  set<std::uint32_t>(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                     CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(gemm.b, gemm.dtype));
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(gemm.a, gemm.dtype));
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(gemm.out, gemm.dtype));
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(gemm.out, gemm.dtype));
  return preference;
}

/// The descriptors and the algorithm for all products that have one `PlanKey`.
class Plan {
 public:
  Plan(cublasLtHandle_t handle, const Gemm& gemm)
      : handle_(handle),
        operation_(make_operation(gemm)),
        a_(make_layout(gemm, gemm.a, gemm.m, gemm.k)),
        b_(make_layout(gemm, gemm.b, gemm.k, gemm.n)),
        out_(make_layout(gemm, gemm.out, gemm.m, gemm.n)) {
    int count = 0;
    const cublasStatus_t status =
        api()->cublasLtMatmulAlgoGetHeuristic(handle_, operation_.get(), b_.get(), a_.get(), out_.get(),
                                              out_.get(), make_preference(gemm).get(), 1, &choice_, &count);
    if (status != CUBLAS_STATUS_NOT_SUPPORTED) require_success(status, "asking its heuristics");
    if (status != CUBLAS_STATUS_SUCCESS || count == 0) throw Refusal{"its heuristics offer no algorithm"};
    require_success(choice_.state, "choosing an algorithm");
  }

  std::size_t workspace_bytes() const { return choice_.workspaceSize; }

  void run(const Gemm& gemm, void* workspace, void* native_stream) {
    const double doubles[] = {gemm.alpha, gemm.beta};
    const float floats[] = {static_cast<float>(gemm.alpha), static_cast<float>(gemm.beta)};
    const auto scale = [&](int i) {
      return gemm.dtype == float64 ? static_cast<const void*>(doubles + i) : floats + i;
    };
    const std::lock_guard lock(mutex_);
    if (gemm.bias != nullptr) set(operation_, CUBLASLT_MATMUL_DESC_BIAS_POINTER, gemm.bias);
    require_success(api()->cublasLtMatmul(handle_, operation_.get(), scale(0), gemm.b.data, b_.get(),
                                          gemm.a.data, a_.get(), scale(1), gemm.out.data, out_.get(),
                                          gemm.out.data, out_.get(), &choice_.algo, workspace,
                                          workspace_bytes(), static_cast<cudaStream_t>(native_stream)),
                    "cublasLtMatmul");
  }

 private:
  cublasLtHandle_t handle_;
  /// Guards `operation_`, which holds the address of the current bias.
  std::mutex mutex_;
  Owned<cublasLtMatmulDesc_t> operation_;
  Owned<cublasLtMatrixLayout_t> a_;
  Owned<cublasLtMatrixLayout_t> b_;
  Owned<cublasLtMatrixLayout_t> out_;
  cublasLtMatmulHeuristicResult_t choice_{};
};

using PlanKey = std::array<std::int64_t, 18>;

PlanKey key_of(const Gemm& gemm) {
  const std::int64_t bias =
      gemm.bias == nullptr ? 0 : alignment_of(reinterpret_cast<std::uintptr_t>(gemm.bias));
  PlanKey key{static_cast<std::int64_t>(gemm.dtype), gemm.batch, gemm.m, gemm.n, gemm.k, bias};
  std::size_t next = 6;
  for (const GemmOperand* operand : {&gemm.a, &gemm.b, &gemm.out}) {
    key[next++] = operand->transposed ? 1 : 0;
    key[next++] = operand->leading;
    key[next++] = operand->batch_stride;
    key[next++] = alignment_of(*operand, gemm.dtype);
  }
  return key;
}

/// One GPU's plans. A null one remembers a refusal.
struct Planner {
  std::mutex mutex;
  /// What cublasLtCreate answered, once it has been called.
  std::optional<cublasStatus_t> started;
  cublasLtHandle_t handle = nullptr;
  std::map<PlanKey, std::shared_ptr<Plan>> plans;
};

std::shared_ptr<Plan> find_plan(int index, const Gemm& gemm) {
  static auto* const planners = new std::array<Planner, most_devices>;
  Planner& planner = planners->at(index);
  const PlanKey key = key_of(gemm);
  const std::lock_guard lock(planner.mutex);
  if (const auto found = planner.plans.find(key); found != planner.plans.end()) return found->second;

  const ContextGuard guard(gpu(index).context);
  if (!planner.started) planner.started = api()->cublasLtCreate(&planner.handle);
  require_success(*planner.started, "cublasLtCreate");
  if (planner.plans.size() == max_plans) planner.plans.clear();
  std::shared_ptr<Plan>& plan = planner.plans[key];
  plan = std::make_shared<Plan>(planner.handle, gemm);
  return plan;
}

Refused try_gemm(Stream& stream, const Gemm& gemm) {
  if (gemm.batch > INT32_MAX) return "the batch needs more than 32 bits";
  try {
    const std::shared_ptr<Plan> plan = find_plan(stream.device().index(), gemm);
    if (!plan) return "as before";
    // From the stream's cache, so it is free for the stream's next piece of work. One fixed workspace would
    // not do: two threads may share a stream, and a product may be several kernels.
    const Allocation workspace =
        plan->workspace_bytes() == 0 ? Allocation{} : allocate(plan->workspace_bytes(), stream);
    const Owned<Block*> owner(workspace.block);
    stream.submit(
        [plan, gemm, data = workspace.data](void* native_stream) { plan->run(gemm, data, native_stream); });
    return {};
  } catch (const Refusal& refusal) {
    return refusal.why;
  }
}

}  // namespace

bool has_gemm(DType dtype) { return is_floating_point(dtype) && api() != nullptr; }

bool submit_gemm(Stream& stream, const Gemm& gemm) { return log_vendor_call(gemm, try_gemm(stream, gemm)); }

}  // namespace kiln::backend::cuda
