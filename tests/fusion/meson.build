test_sources += files(
  'fuse_gradient_test.cpp',
  'fuse_into_test.cpp',
  'fuse_stages_test.cpp',
  'fuse_sweep_test.cpp',
  'fuse_test.cpp',
  'user_kernel_test.cpp',
)
