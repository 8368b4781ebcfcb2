test_sources += files('attention_test.cpp', 'convolution_test.cpp', 'interpolate_test.cpp', 'losses_test.cpp', 'pointwise_test.cpp', 'rows_test.cpp')
test_sources += files('image_layers_test.cpp', 'module_test.cpp', 'optimizer_test.cpp')
test_sources += files('batch_norm_test.cpp', 'pooling_test.cpp')
