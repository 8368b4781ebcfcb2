test_sources += files(
  'binary_test.cpp',
  'copies_test.cpp',
  'creation_test.cpp',
  'in_place_test.cpp',
  'print_test.cpp',
  'promotion_test.cpp',
  'random_test.cpp',
  'reductions_test.cpp',
  'scans_test.cpp',
  'ternary_test.cpp',
  'unary_test.cpp',
  'views_test.cpp',
)
