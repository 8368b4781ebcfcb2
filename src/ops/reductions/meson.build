kiln_sources += files(
  'extrema.cpp',
  'logsumexp.cpp',
  'matrix_norms.cpp',
  'median.cpp',
  'nan_sums.cpp',
  'norms.cpp',
  'prod.cpp',
  'reduction.cpp',
  'sums.cpp',
  'variance.cpp',
)
