test_sources += files('launches_test.cpp', 'patterns_test.cpp', 'repeats_test.cpp')
