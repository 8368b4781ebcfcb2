kiln_sources += files(
  'backend.cpp',
  'cpu/loader.cpp',
  'cpu/pages.cpp',
  'cpu/pool/guest_thread.cpp',
  'cpu/pool/pool.cpp',
  'cpu/pool/worker.cpp',
  'cpu/capture_stream.cpp',
  'cpu/stream.cpp',
  'cpu/threads.cpp',
  'device.cpp',
  'errors.cpp',
  'memory/allocator.cpp',
  'memory/arena.cpp',
  'memory/deferred.cpp',
  'memory/memory.cpp',
  'optional_library.cpp',
  'capture_stream.cpp',
  'settings.cpp',
  'stream.cpp',
)

if cuda_headers.found()
  kiln_sources += files('cuda/copies.cpp', 'cuda/driver.cpp', 'cuda/gpu.cpp', 'cuda/sources.cpp', 'cuda/stream.cpp')
  kiln_sources += files('cuda/capture_stream.cpp', 'cuda/vendor_log.cpp')
else
  kiln_sources += files('cuda/absent.cpp')
endif

# The header is compiled, since it includes others that NVIDIA packages apart.
has_cublaslt = cuda_headers.found() and cpp.check_header('cublasLt.h', dependencies: cuda_headers)
kiln_sources += files(has_cublaslt ? 'cuda/cublaslt.cpp' : 'cuda/cublaslt_absent.cpp')
summary('cuBLASLt', has_cublaslt ? 'yes' : 'no: without cublasLt.h, a slower kernel multiplies matrices on a GPU')

# Only cuDNN 9 has this header.
has_cudnn = cuda_headers.found() and cpp.check_header('cudnn_graph.h', dependencies: cuda_headers)
cudnn_planner = files('cuda/cudnn_library.cpp', 'cuda/cudnn_plan.cpp')
kiln_sources += files('cuda/cudnn_settings.cpp')
kiln_sources += has_cudnn ? [cudnn_planner, files('cuda/cudnn.cpp')] : files('cuda/cudnn_absent.cpp')
summary('cuDNN', has_cudnn ? 'yes' : 'no: without cudnn_graph.h, a slower kernel convolves on a GPU')
