test_sources += files(
  'activation_checkpoint_test.cpp',
  'derivatives_test.cpp',
  'engine_test.cpp',
  'hooks_test.cpp',
  'kinks_test.cpp',
  'set_data_test.cpp',
)
