# The sweeps compile many kernels, so they have a suite of their own, which the sanitized run leaves out.
sweep_support = static_library(
  'sweep-support',
  files('departures.cpp', 'sample.cpp', 'sweep.cpp', 'trial.cpp'),
  dependencies: test_support_dep,
  override_options: test_options + 'unity=on',
  build_by_default: false,
)

table_sweeps = executable(
  'kiln-sweeps',
  files('behaviour_test.cpp', 'gradients_test.cpp', 'numerics_test.cpp'),
  link_with: sweep_support,
  link_whole: test_support,
  dependencies: test_support_dep,
  override_options: test_options + 'unity=on',
  build_by_default: false,
)

# This one forks, and must have run no kernel before.
bundle_sweep = executable(
  'kiln-bundle-sweep',
  'bundles_test.cpp',
  link_with: sweep_support,
  link_whole: test_support,
  dependencies: test_support_dep,
  override_options: test_options,
  build_by_default: false,
)

foreach part : ['1/4', '2/4', '3/4', '4/4']
  part_env = {'KILN_DEVICE': 'cpu', 'KILN_SWEEP_PART': part}
  test('sweeps ' + part, table_sweeps, suite: 'table', env: part_env, timeout: 1800, priority: 1)
  test('bundle sweep ' + part, bundle_sweep, suite: 'table', env: part_env, timeout: 1800)
endforeach
if cuda_headers.found()
  test('sweeps on CUDA', table_sweeps, suite: 'table', env: cuda_test_env, depends: cuda_test_depends, timeout: 1800)
endif
test('sweeps', table_sweeps, suite: 'gpu', args: '--skip-without-gpu', env: {'KILN_DEVICE': 'cuda'}, timeout: 1800)
