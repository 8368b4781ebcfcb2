kiln_sources += files(
  'custom_function.cpp',
  'engine.cpp',
  'gradients.cpp',
  'history.cpp',
  'hooks.cpp',
  'strided_gradient.cpp',
  'tape.cpp',
)
