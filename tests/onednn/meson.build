test_sources += files('convolution_test.cpp')
