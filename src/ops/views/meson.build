kiln_sources += files(
  'reshape.cpp',
  'slices.cpp',
)
