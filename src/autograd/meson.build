kiln_sources += files(
  'custom_function.cpp',
  'engine.cpp',
  'gradients.cpp',
  'history.cpp',
  'strided_gradient.cpp',
  'tape.cpp',
)
