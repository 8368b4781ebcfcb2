test_sources += files('capture_test.cpp', 'replay_test.cpp', 'stale_test.cpp', 'stale_training_test.cpp')
