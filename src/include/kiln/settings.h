#pragma once

// Settings for the whole process. A call overrides the environment variable that it names, and applies to
// kernels that are not loaded yet. `KILN_DEVICE` is in device.h.

#include <cstdint>
#include <string>
#include <string_view>

#include "kiln/api.h"

namespace kiln {

/// The threads that one CPU operation may use. The default is `OMP_NUM_THREADS`, else the cores that the
/// process may run on, within its container's quota.
KILN_API void set_num_threads(int threads);
KILN_API int get_num_threads();

/// `KILN_CACHE_DIR`. The default is `$XDG_CACHE_HOME/kiln`, else `~/.cache/kiln`; empty with neither.
KILN_API void set_cache_dir(std::string_view directory);
KILN_API std::string cache_dir();

/// `KILN_CACHE_SIZE`: the bound on the disk cache, 1 GiB by default. With 0 nothing is written.
KILN_API void set_cache_size(std::int64_t bytes);
KILN_API std::int64_t cache_size();

/// `KILN_COMPILE`: `auto` or `never`. Without compiling, a kernel in no bundle and no cache is an error.
KILN_API void set_compile_enabled(bool enabled);
KILN_API bool compile_enabled();

/// `KILN_COMPILE_TIMEOUT`: the seconds after which the host compiler is stopped, 60 by default.
KILN_API void set_compile_timeout(int seconds);

/// `KILN_CXX`: the host compiler's name or path. The default is the first of c++, g++ and clang++.
KILN_API void set_host_compiler(std::string_view program);

/// `KILN_CUDA_LIBRARY_PATH`: the only folders, separated by `:`, in which to look for NVRTC and NVIDIA's
/// other libraries. The driver is always the loader's.
KILN_API void set_cuda_library_path(std::string_view folders);

/// `KILN_CUBLASLT_LIBRARY`: the library's file, or "none" to use kiln's own matrix kernels. It is read once,
/// at the first product on a GPU.
KILN_API void set_cublaslt_library(std::string_view file);
/// It has no effect, and neither has `KILN_ONEDNN_LIBRARY`: all of the CPU's kernels are kiln's own.
KILN_API void set_onednn_library(std::string_view file);

/// `KILN_LINEINFO`: line information in CUDA kernels, for profilers and sanitizers.
KILN_API void set_lineinfo(bool enabled);

/// `KILN_LOG`: "jit" writes each kernel's class, origin and compile time to stderr. "vendor", if set before
/// the first product or convolution, writes which calls cuBLASLt and cuDNN served or refused. "schedule"
/// writes what the passes make of each graph and model. Commas join several, and "" writes nothing.
KILN_API void set_log(std::string_view topic);

}  // namespace kiln
