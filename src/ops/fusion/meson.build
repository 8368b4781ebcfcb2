kiln_sources += files(
  'checks.cpp',
  'cuda_kernel.cpp',
  'dag.cpp',
  'elementwise_kernel.cpp',
  'fuse.cpp',
  'program.cpp',
  'recipes.cpp',
  'symbol.cpp',
  'user_kernel.cpp',
)
