distributed_tests = executable(
  'kiln-distributed-tests',
  files('checkpoints_test.cpp', 'collectives_test.cpp', 'data_parallel_test.cpp', 'grad_scaler_test.cpp', 'main.cpp', 'scenarios.cpp'),
  link_with: test_support,
  dependencies: [test_support_dep, kiln_distributed_dep],
  override_options: test_options,
)

# A class of test_jobs.py: its suite, whether it runs on simulated GPUs, and what else it starts. The suite
# "distributed" is not run again under the sanitizers.
jobs = {'Alone': ['distributed', false, []]}
has_mpirun = mpi_dep.found() and find_program('mpirun', required: false).found()
if has_mpirun
  mpi_host = executable(
    'host',
    'host.cpp',
    dependencies: [kiln_distributed_dep, mpi_dep, mpi_headers],
    override_options: test_options,
  )
  jobs += {'Mpi': ['cpu', false, mpi_host]}
  if is_variable('kiln_cache')
    jobs += {'MpiJobs': ['distributed', false, kiln_cache]}
  endif
  if is_variable('fashion_mnist')
    jobs += {'Examples': ['distributed', false, [fashion_mnist, kiln_resnet50]]}
  endif
  if is_variable('kiln_finetune')
    jobs += {'Finetune': ['distributed', false, kiln_finetune]}
  endif
endif
if has_nccl
  nccl_misuse = executable('nccl-misuse', 'nccl_misuse.cpp', link_with: simulated_nccl, dependencies: simulator_dep)
  jobs += {'Nccl': ['distributed', true, nccl_misuse]}
  if has_mpirun
    jobs += {'NcclWithMpi': ['distributed', true, []]}
  endif
  test('NCCL', distributed_tests, suite: 'gpu', args: '--nccl-ranks=all', env: {'KILN_DEVICE': 'cuda'}, timeout: 1800)
endif

foreach name, job : jobs
  test(
    'distributed ' + name,
    find_program('python3'),
    args: ['-B', files('test_jobs.py'), meson.project_build_root(), name],
    suite: job[0],
    env: job[1] ? cuda_test_env : {'KILN_DEVICE': 'cpu'},
    depends: [distributed_tests, job[2], job[1] ? cuda_test_depends : []],
    timeout: 900,
  )
endforeach
