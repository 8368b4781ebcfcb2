kiln_sources += files(
  'copies.cpp',
  'methods.cpp',
  'parts.cpp',
  'properties.cpp',
  'rearrange.cpp',
  'shuffles.cpp',
)
