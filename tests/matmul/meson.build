test_sources += files('libraries_test.cpp', 'matmul_test.cpp')
