test_sources += files(
  'derivatives_test.cpp',
  'engine_test.cpp',
  'hooks_test.cpp',
  'kinks_test.cpp',
  'set_data_test.cpp',
)
