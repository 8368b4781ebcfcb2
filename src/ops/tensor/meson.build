kiln_sources += files(
  'copies.cpp',
  'properties.cpp',
  'rearrange.cpp',
)
