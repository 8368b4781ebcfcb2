kiln_sources += files(
  'diff.cpp',
  'running_extrema.cpp',
  'running_totals.cpp',
  'scan.cpp',
)
