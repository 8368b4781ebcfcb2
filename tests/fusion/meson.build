test_sources += files('fuse_test.cpp', 'fuse_gradient_test.cpp', 'fuse_sweep_test.cpp', 'user_kernel_test.cpp')
