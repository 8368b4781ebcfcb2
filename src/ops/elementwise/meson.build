kiln_sources += files(
  'binary.cpp',
  'binary_logic.cpp',
  'elementwise.cpp',
  'elementwise_gradient.cpp',
  'elementwise_types.cpp',
  'operands.cpp',
  'pow.cpp',
  'registry.cpp',
  'special.cpp',
  'ternary.cpp',
  'unary.cpp',
  'unary_float.cpp',
)
