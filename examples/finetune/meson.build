# The work is in the kernels. scripts/benchmark times this library's step.
finetune_deps = [examples_dep, kiln_distributed_dep, fmt_dep]
finetune_dep = declare_dependency(
  link_with: static_library('finetune', files('data.cpp', 'learner.cpp'), dependencies: finetune_deps),
  dependencies: finetune_deps,
)
kiln_finetune = executable(
  'kiln-finetune',
  files('identity.cpp', 'main.cpp', 'run.cpp', 'score.cpp'),
  dependencies: [finetune_dep, cli_dep, dependency('libxxhash')],
  override_options: ['optimization=0', 'unity=on'],
)
