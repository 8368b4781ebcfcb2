kiln_sources += files(
  'grids.cpp',
  'in_place.cpp',
  'reshape.cpp',
  'slices.cpp',
  'windows.cpp',
)
