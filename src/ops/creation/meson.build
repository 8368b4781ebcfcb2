kiln_sources += files(
  'creation.cpp',
  'generator.cpp',
  'multinomial.cpp',
  'philox.cpp',
  'random.cpp',
  'ranges.cpp',
)
