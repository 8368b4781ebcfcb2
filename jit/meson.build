# From source to machine code.
compiler_sources = files(
  'bundles.cpp',
  'compiler.cpp',
  'host_compiler.cpp',
  'kernel_store.cpp',
  'nvidia_library.cpp',
  'nvrtc.cpp',
  'process.cpp',
  'settings.cpp',
  'target.cpp',
)
kiln_sources += compiler_sources

# From a recipe to source.
kiln_sources += files('exactness.cpp', 'expr.cpp', 'function_writer.cpp', 'source.cpp', 'special.cpp', 'variant.cpp')
