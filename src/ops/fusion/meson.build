kiln_sources += files(
  'cuda_kernel.cpp',
  'elementwise_kernel.cpp',
  'fuse.cpp',
  'graph.cpp',
  'program.cpp',
  'recipes.cpp',
  'symbol.cpp',
  'user_kernel.cpp',
)
