# From source to machine code.
kiln_sources += files(
  'compiler.cpp',
  'host_compiler.cpp',
  'kernel_store.cpp',
  'nvidia_library.cpp',
  'nvrtc.cpp',
  'process.cpp',
  'settings.cpp',
  'target.cpp',
)

# From a recipe to source.
kiln_sources += files('expr.cpp', 'function_writer.cpp', 'source.cpp', 'variant.cpp')
