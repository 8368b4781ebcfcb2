test_sources += files(
  'borders_test.cpp',
  'brackets_test.cpp',
  'gather_test.cpp',
  'lines_test.cpp',
)
