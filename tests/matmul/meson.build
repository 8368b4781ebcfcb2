test_sources += files('distances_test.cpp', 'einsum_test.cpp', 'libraries_test.cpp', 'matmul_test.cpp')
