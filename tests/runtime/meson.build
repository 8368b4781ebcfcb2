test_sources += files(
  'accuracy_test.cpp',
  'elementwise_layouts_test.cpp',
  'huge_test.cpp',
  'reduction_layouts_test.cpp',
  'shape_classes_test.cpp',
  'size_paths_test.cpp',
  'values_test.cpp',
)
