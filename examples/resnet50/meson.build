# The tests and the benchmark use the model too. The work is in the kernels, so a quick build comes first.
resnet50_lib = static_library(
  'resnet50',
  files('crop.cpp', 'folded.cpp', 'model.cpp', 'workloads.cpp'),
  dependencies: examples_dep,
  override_options: ['optimization=1', 'unity=on'],
)
resnet50_dep = declare_dependency(link_with: resnet50_lib, dependencies: examples_dep)

kiln_resnet50 = executable(
  'kiln-resnet50',
  files('classify.cpp', 'hub.cpp', 'main.cpp', 'speed.cpp'),
  dependencies: [resnet50_dep, kiln_distributed_dep, cli_dep, fmt_dep, json_dep],
  override_options: ['optimization=0', 'unity=on'],
  install: true,
  install_rpath: program_rpath,
)
