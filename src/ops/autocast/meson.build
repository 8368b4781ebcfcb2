kiln_sources += files(
  'autocast.cpp',
  'cache.cpp',
  'guard.cpp',
  'lists.cpp',
)
