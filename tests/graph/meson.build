test_sources += files('capture_test.cpp', 'replay_test.cpp')
