test_sources += files('containers_test.cpp', 'init_test.cpp', 'plain_test.cpp', 'sequences_test.cpp')
