test_sources += files('patterns_test.cpp')
