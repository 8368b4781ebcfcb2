kiln_sources += files(
  'call.cpp',
  'classify.cpp',
  'definition.cpp',
  'kernels.cpp',
  'plan.cpp',
  'plan_cpu.cpp',
  'plan_cuda.cpp',
  'signature.cpp',
  'trace.cpp',
)
