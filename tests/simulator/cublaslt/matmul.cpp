// The heuristics and the product. The algorithm that the heuristics return takes all that it is promised: it
// needs the alignments of the preference, and a workspace when the sum is long. So that callers' fallback is
// tested too, there is none for a sum of `unsupported_depth` terms.

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <vector>

#include "descriptors.h"
#include "simulator/control.h"

using namespace sim::lt;

namespace {

constexpr std::int64_t unsupported_depth = 113;
constexpr std::int64_t depth_for_workspace = 32;
constexpr std::uint64_t max_alignment = 256;

std::atomic<std::uint64_t> products{0};
std::atomic<std::uint64_t> plans{0};

/// Fills a `cublasLtMatmulAlgo_t`.
struct Algorithm {
  std::uint64_t workspace;
  /// Of A, B, C, D and the bias.
  std::uint32_t alignments[5];
};

struct Problem {
  Operation operation;
  /// A, B, C and D.
  std::array<Layout, 4> layouts;

  bool transposes(int i) const {
    return (i == 0 ? operation.transform_a : operation.transform_b) == CUBLAS_OP_T;
  }
  std::int64_t depth() const { return transposes(0) ? layouts[0].rows : layouts[0].columns; }
  bool has_bias() const { return operation.epilogue == CUBLASLT_EPILOGUE_BIAS; }
};

Problem problem_of(void* operation, void* a, void* b, void* c, void* d) {
  return {object<Operation>(operation),
          {object<Layout>(a), object<Layout>(b), object<Layout>(c), object<Layout>(d)}};
}

std::int64_t size_of(cudaDataType type) { return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2; }

std::uint64_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

CUcontext current_context() {
  CUcontext context = nullptr;
  cuCtxGetCurrent(&context);
  return context;
}

/// The first rule that the descriptors break, or null.
const char* broken_rule(cublasLtHandle_t handle, const Problem& problem) {
  if (static_cast<void*>(handle) != current_context()) return "the handle is not of the current context";
  const auto& [a, b, c, d] = problem.layouts;
  for (const Layout& layout : problem.layouts) {
    if (layout.type != d.type) return "the matrices differ in type";
    if (layout.rows < 1 || layout.columns < 1 || layout.batch < 1) return "a size is zero";
    if (layout.leading < layout.rows) return "a leading dimension is less than the number of rows";
    if (layout.batch != d.batch) return "the batch counts differ";
  }
  const bool is_double = d.type == CUDA_R_64F;
  if (problem.operation.compute != (is_double ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F) ||
      problem.operation.scale != (is_double ? CUDA_R_64F : CUDA_R_32F))
    return "the compute type or the scale type does not suit the matrices";
  if ((problem.transposes(0) ? a.columns : a.rows) != d.rows ||
      (problem.transposes(1) ? b.rows : b.columns) != d.columns ||
      (problem.transposes(1) ? b.columns : b.rows) != problem.depth() || c.rows != d.rows ||
      c.columns != d.columns)
    return "the sizes do not agree";
  if (d.batch > 1 && d.batch_stride < d.leading * (d.columns - 1) + d.rows)
    return "the matrices of D overlap";
  if (problem.has_bias() != (problem.operation.bias != nullptr))
    return "the epilogue and the bias do not agree";
  return nullptr;
}

double read(const char* data, cudaDataType type, std::int64_t i) {
  if (type == CUDA_R_64F) return reinterpret_cast<const double*>(data)[i];
  if (type == CUDA_R_32F) return reinterpret_cast<const float*>(data)[i];
  if (type == CUDA_R_16F) return __half2float(reinterpret_cast<const __half*>(data)[i]);
  return __bfloat162float(reinterpret_cast<const __nv_bfloat16*>(data)[i]);
}

void write(char* data, cudaDataType type, std::int64_t i, double value) {
  if (type == CUDA_R_64F) reinterpret_cast<double*>(data)[i] = value;
  if (type == CUDA_R_32F) reinterpret_cast<float*>(data)[i] = static_cast<float>(value);
  if (type == CUDA_R_16F) reinterpret_cast<__half*>(data)[i] = __float2half(static_cast<float>(value));
  if (type == CUDA_R_16BF)
    reinterpret_cast<__nv_bfloat16*>(data)[i] = __float2bfloat16(static_cast<float>(value));
}

/// A product that waits in a stream.
struct Work {
  Problem problem;
  /// A, B, C, D and the bias.
  std::array<const void*, 5> pointers;
  double alpha;
  double beta;
  void* workspace;
  std::size_t workspace_bytes;

  bool uses(int i) const { return i == 2 ? beta != 0 : i != 4 || problem.has_bias(); }

  /// Each run of A or B along the sum, one after the other.
  std::vector<double> runs(int i, const char* data, std::int64_t matrix, std::int64_t count) const {
    const Layout& layout = problem.layouts[i];
    const bool is_dense = problem.transposes(i) == (i == 0);
    std::vector<double> values;
    for (std::int64_t run = 0; run < count; ++run) {
      for (std::int64_t p = 0; p < problem.depth(); ++p) {
        const std::int64_t offset = is_dense ? run * layout.leading + p : p * layout.leading + run;
        values.push_back(read(data, layout.type, matrix * layout.batch_stride + offset));
      }
    }
    return values;
  }

  void multiply(const std::array<char*, 5>& host, std::int64_t matrix) const {
    const Layout& c = problem.layouts[2];
    const Layout& d = problem.layouts[3];
    const std::int64_t depth = problem.depth();
    const std::vector<double> a = runs(0, host[0], matrix, d.rows);
    const std::vector<double> b = runs(1, host[1], matrix, d.columns);
    for (std::int64_t j = 0; j < d.columns; ++j) {
      for (std::int64_t i = 0; i < d.rows; ++i) {
        double sum = 0;
        for (std::int64_t p = 0; p < depth; ++p) sum += a[i * depth + p] * b[j * depth + p];
        sum *= alpha;
        if (uses(2)) sum += beta * read(host[2], d.type, matrix * c.batch_stride + j * c.leading + i);
        if (uses(4)) sum += read(host[4], d.type, i);
        write(host[3], d.type, matrix * d.batch_stride + j * d.leading + i, sum);
      }
    }
  }

  const char* run() const {
    const Layout& d = problem.layouts[3];
    std::array<char*, 5> host{};
    for (int i = 0; i < 5; ++i) {
      if (!uses(i)) continue;
      const Layout layout = i < 4 ? problem.layouts[i] : Layout{d.type, d.rows, 1, d.rows};
      const std::int64_t span =
          (layout.batch - 1) * layout.batch_stride + (layout.columns - 1) * layout.leading + layout.rows;
      host[i] = static_cast<char*>(kiln_sim_host_view(address_of(pointers[i]), span * size_of(d.type)));
      if (host[i] == nullptr) return "cuBLASLt: a matrix lies outside its allocation";
    }
    if (workspace_bytes != 0) {
      void* scratch = kiln_sim_host_view(address_of(workspace), workspace_bytes);
      if (scratch == nullptr) return "cuBLASLt: the workspace lies outside its allocation";
      // Spoils whatever else believes that it owns this memory.
      std::memset(scratch, 0xff, workspace_bytes);
    }
    for (std::int64_t matrix = 0; matrix < d.batch; ++matrix) multiply(host, matrix);
    return nullptr;
  }
};

const char* broken_rule(const Work& work, const Algorithm& algorithm) {
  for (int i = 0; i < 5; ++i) {
    if (work.uses(i) && address_of(work.pointers[i]) % algorithm.alignments[i] != 0)
      return "a pointer is less aligned than the heuristics were told";
  }
  if (work.workspace_bytes < algorithm.workspace) return "the workspace is smaller than the algorithm needs";
  if (address_of(work.workspace) % max_alignment != 0) return "the workspace is not aligned to 256 bytes";
  return nullptr;
}

}  // namespace

// How many algorithms have been chosen, and products queued. Tests look them up with dlsym.
extern "C" std::uint64_t kiln_sim_cublaslt_plans() { return plans; }
extern "C" std::uint64_t kiln_sim_cublaslt_products() { return products; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  *handle = reinterpret_cast<cublasLtHandle_t>(current_context());
  return *handle != nullptr ? CUBLAS_STATUS_SUCCESS : violation("there is no current context");
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int requested,
                                              cublasLtMatmulHeuristicResult_t results[], int* count) {
  const Problem problem = problem_of(operation, a, b, c, d);
  if (const char* rule = broken_rule(handle, problem)) return violation(rule);
  if (requested < 1) return violation("no algorithm was requested");
  *count = 0;
  if (problem.depth() == unsupported_depth) return CUBLAS_STATUS_NOT_SUPPORTED;

  const auto& wishes = object<Preference>(preference);
  Algorithm algorithm{};
  std::copy_n(wishes.alignments, 4, algorithm.alignments);
  algorithm.alignments[4] = 1U << __builtin_ctzll(address_of(problem.operation.bias) | max_alignment);
  if (problem.depth() >= depth_for_workspace)
    algorithm.workspace = std::min<std::uint64_t>(wishes.workspace, problem.depth() * 64);
  results[0] = {};
  std::memcpy(&results[0].algo, &algorithm, sizeof algorithm);
  results[0].workspaceSize = algorithm.workspace;
  *count = 1;
  ++plans;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* chosen, void* workspace, size_t workspace_bytes,
                              cudaStream_t stream) {
  const Problem problem = problem_of(operation, a_layout, b_layout, c_layout, d_layout);
  if (const char* rule = broken_rule(handle, problem)) return violation(rule);
  if (chosen == nullptr) return violation("a product without an algorithm is not simulated");
  Algorithm algorithm{};
  std::memcpy(&algorithm, chosen, sizeof algorithm);
  const auto scale = [&](const void* value) {
    return read(static_cast<const char*>(value), problem.operation.scale, 0);
  };
  const Work work{problem,        {a, b, c, d, problem.operation.bias}, scale(alpha), scale(beta), workspace,
                  workspace_bytes};
  if (const char* rule = broken_rule(work, algorithm)) return violation(rule);

  ++products;
  const CUresult result = kiln_sim_enqueue(
      stream, [](void* data) { return static_cast<Work*>(data)->run(); },
      [](void* data) { delete static_cast<Work*>(data); }, new Work(work));
  return result == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
