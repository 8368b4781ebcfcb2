kiln_sources += files(
  'graph.cpp',
)
