kiln_sources += files(
  'extrema.cpp',
  'reduction.cpp',
  'statistics.cpp',
  'sums.cpp',
)
