// Opening oneDNN, and its float32 product.

#include "backends/cpu/onednn.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include "backends/cpu/interface.h"
#include "backends/errors.h"
#include "backends/gemm.h"
#include "backends/memory/allocator.h"
#include "backends/optional_library.h"

namespace kiln::backend::cpu {
namespace {

/// `dnnl_sgemm`, which is row-major and returns 0 for success. Versions 2 and 3 agree on it.
using Sgemm = int (*)(char transpose_a, char transpose_b, std::int64_t m, std::int64_t n, std::int64_t k,
                      float alpha, const float* a, std::int64_t lda, const float* b, std::int64_t ldb,
                      float beta, float* c, std::int64_t ldc);

jit::SharedLibrary search() {
  for (const char* name : {"libdnnl.so.3", "libdnnl.so.2"}) {
    if (void* handle = dlopen(name, RTLD_LAZY | RTLD_LOCAL)) return {handle, name};
  }
  throw std::runtime_error("oneDNN was not found");
}

/// Null without the library.
Sgemm sgemm() {
  static const Sgemm function = with_kiln_errors([]() -> Sgemm {
    const jit::SharedLibrary* library = onednn::library();
    return library != nullptr ? reinterpret_cast<Sgemm>(library->require("dnnl_sgemm")) : nullptr;
  });
  return function;
}

float* matrix_at(const GemmOperand& operand, std::int64_t index) {
  return reinterpret_cast<float*>(operand.data) + index * operand.batch_stride;
}

/// Users see it only from a graph's replay, when it is too late to fall back on a kernel.
struct Refusal : Error {
  Refusal() : Error("matmul: oneDNN refused the product, perhaps for lack of memory") {}
};

/// For generated code, and for each thread's stack and packed blocks. The pages are never touched.
bool has_spare_memory() {
  const std::size_t bytes = static_cast<std::size_t>(32 + 24 * cpu_threads()) << 20;
  void* const start =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return start != MAP_FAILED && munmap(start, bytes) == 0;
}

void multiply(const Gemm& gemm) {
  if (!onednn::make_room()) throw Refusal();
  for (std::int64_t i = 0; i < gemm.batch; ++i) {
    const int status =
        sgemm()(gemm.a.transposed ? 'T' : 'N', gemm.b.transposed ? 'T' : 'N', gemm.m, gemm.n, gemm.k,
                static_cast<float>(gemm.alpha), matrix_at(gemm.a, i), gemm.a.leading, matrix_at(gemm.b, i),
                gemm.b.leading, static_cast<float>(gemm.beta), matrix_at(gemm.out, i), gemm.out.leading);
    if (status != 0) throw Refusal();
  }
}

}  // namespace

const jit::SharedLibrary* onednn::library() {
  static const auto* const found = new std::optional(open_optional_library("KILN_ONEDNN_LIBRARY", search));
  return found->has_value() ? &**found : nullptr;
}

bool onednn::make_room() {
  if (has_spare_memory()) return true;
  allocator().empty_cache();
  return has_spare_memory();
}

bool has_gemm(DType dtype) { return dtype == float32 && sgemm() != nullptr; }

bool submit_gemm(Stream& stream, const Gemm& gemm) {
  // The library narrows sizes to int.
  for (const std::int64_t size : {gemm.m, gemm.n, gemm.k, gemm.a.leading, gemm.b.leading, gemm.out.leading}) {
    if (size > INT32_MAX) return false;
  }
  try {
    stream.submit([gemm](void* /*native_stream*/) { multiply(gemm); });
    return true;
  } catch (const Refusal&) {
    return false;
  }
}

}  // namespace kiln::backend::cpu
