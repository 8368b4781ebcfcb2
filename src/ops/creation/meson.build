kiln_sources += files(
  'creation.cpp',
  'philox.cpp',
  'random.cpp',
  'ranges.cpp',
)
