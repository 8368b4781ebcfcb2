# scripts/benchmark compiles these itself, for kiln and for libtorch alike. The targets serve linters and profilers.
foreach name : ['cold_kernels', 'one_line', 'worker']
  executable(name, name + '.cpp', dependencies: [kiln_dep, threads_dep], build_by_default: false)
endforeach

executable('entries_worker', 'entries_worker.cpp', dependencies: kiln_dep, build_by_default: false)
executable('model_worker', 'model_worker.cpp', dependencies: kiln_dep, build_by_default: false)
executable('gpt_worker', 'gpt_worker.cpp', dependencies: kiln_dep, build_by_default: false)
executable('schedules_worker', 'schedules_worker.cpp', dependencies: kiln_dep, build_by_default: false)
# Its hand-written loop gets all that the compiler and this processor offer, as kiln's kernels do.
executable(
  'jacobi_worker',
  'jacobi_worker.cpp',
  cpp_args: cpp.get_supported_arguments('-march=native'),
  dependencies: [kiln_dep, openmp_dep],
  override_options: ['optimization=3'],
  build_by_default: false,
)
executable('first_result_onnx', 'first_result_onnx.cpp', dependencies: dl_dep, build_by_default: false)
executable('warm_start', 'warm_start.cpp', dependencies: kiln_dep, build_by_default: false)

if is_variable('conversation_dep')
  # Its measure of read bandwidth must be optimised, whatever the build type.
  executable(
    'generate_worker',
    'generate_worker.cpp',
    dependencies: [conversation_dep, threads_dep],
    override_options: ['optimization=3'],
    build_by_default: false,
  )
endif

if is_variable('finetune_dep')
  executable('finetune_worker', 'finetune_worker.cpp', dependencies: finetune_dep, build_by_default: false)
endif

if is_variable('resnet50_dep')
  # The worker's measure of the FMA peak needs its multiplications and additions fused, whatever the build type.
  executable(
    'resnet50_worker',
    'resnet50_worker.cpp',
    cpp_args: '-ffp-contract=fast',
    dependencies: [resnet50_dep, threads_dep],
    override_options: ['optimization=2'],
    build_by_default: false,
  )
  executable(
    'resnet50_ddp_worker',
    'resnet50_ddp_worker.cpp',
    dependencies: [resnet50_dep, kiln_distributed_dep],
    build_by_default: false,
  )
  executable('resnet50_results', 'resnet50_results.cpp', dependencies: resnet50_dep, build_by_default: false)
endif
