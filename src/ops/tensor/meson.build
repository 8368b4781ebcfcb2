kiln_sources += files(
  'copies.cpp',
  'parts.cpp',
  'properties.cpp',
  'rearrange.cpp',
  'shuffles.cpp',
)
