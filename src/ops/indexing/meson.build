kiln_sources += files(
  'advanced.cpp',
  'brackets.cpp',
  'cumsum.cpp',
  'gather.cpp',
  'nonzero.cpp',
  'pad.cpp',
  'repeat_interleave.cpp',
  'selection.cpp',
  'sort.cpp',
  'triangles.cpp',
)
