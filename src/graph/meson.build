compact_sources += files(
  'graph.cpp',
  'host_values.cpp',
  'variable.cpp',
)
