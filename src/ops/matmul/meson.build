kiln_sources += files(
  'matmul.cpp',
  'product.cpp',
)
