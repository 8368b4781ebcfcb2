kiln_sources += files(
  'backend.cpp',
  'cpu/loader.cpp',
  'cpu/pages.cpp',
  'cpu/stream.cpp',
  'cpu/threads.cpp',
  'device.cpp',
  'errors.cpp',
  'memory/allocator.cpp',
  'memory/arena.cpp',
  'memory/deferred.cpp',
  'memory/memory.cpp',
  'settings.cpp',
  'stream.cpp',
)

if cuda_headers.found()
  kiln_sources += files('cuda/copies.cpp', 'cuda/driver.cpp', 'cuda/gpu.cpp', 'cuda/sources.cpp', 'cuda/stream.cpp')
else
  kiln_sources += files('cuda/absent.cpp')
endif
