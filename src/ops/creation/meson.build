kiln_sources += files(
  'creation.cpp',
  'multinomial.cpp',
  'philox.cpp',
  'random.cpp',
  'ranges.cpp',
)
