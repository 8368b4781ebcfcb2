test_sources += files('convolution_test.cpp', 'sweep_test.cpp')
