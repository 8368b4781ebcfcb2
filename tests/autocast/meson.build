test_sources += files(
  'autocast_capture_test.cpp',
  'autocast_guard_test.cpp',
  'autocast_lists_test.cpp',
)
