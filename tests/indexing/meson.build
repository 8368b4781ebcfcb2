test_sources += files(
  'borders_test.cpp',
  'brackets_test.cpp',
  'embedding_test.cpp',
  'gather_test.cpp',
  'large_test.cpp',
  'lines_test.cpp',
  'scatters_test.cpp',
  'search_test.cpp',
  'shapes_test.cpp',
)
