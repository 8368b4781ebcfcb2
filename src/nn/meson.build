kiln_sources += files(
  'checkpoint.cpp',
  'generator_state.cpp',
  'init.cpp',
  'module.cpp',
  'module_state.cpp',
  'optimizer.cpp',
  'optimizer_capture.cpp',
  'optimizer_kernel.cpp',
  'optimizer_rules.cpp',
  'optimizer_state.cpp',
)
subdir('layers')
