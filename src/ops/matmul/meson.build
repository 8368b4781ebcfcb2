kiln_sources += files(
  'contraction.cpp',
  'cross.cpp',
  'distances.cpp',
  'einsum.cpp',
  'matmul.cpp',
  'product.cpp',
  'quantised.cpp',
)
