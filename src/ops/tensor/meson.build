kiln_sources += files(
  'copies.cpp',
  'copy_all.cpp',
  'methods.cpp',
  'parts.cpp',
  'properties.cpp',
  'rearrange.cpp',
  'shuffles.cpp',
)
