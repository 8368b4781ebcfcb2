# What scripts/gpu-check runs besides the tests, and the tests that pretend to be on another machine.
gpu_probe = executable(
  'gpu-probe',
  'probe.cpp',
  nvidia_library_finder,
  include_directories: private_includes,
  cpp_args: private_args,
  dependencies: [kiln_dep, cuda_headers, fmt_dep, dl_dep],
  override_options: test_options,
  build_by_default: false,
)
gpu_worker = executable(
  'gpu-worker',
  '../../benchmarks/gpu/worker.cpp',
  dependencies: [kiln_dep, cuda_headers, dl_dep],
  build_by_default: false,
)

barriers_test = executable(
  'barriers-test',
  'barriers_test.cpp',
  'first_use_test.cpp',
  '../simulator/selftest/harness.cpp',
  # Products with int8 weights are not exported.
  objects: kiln_lib.extract_all_objects(recursive: true),
  include_directories: [public_includes, private_includes],
  cpp_args: [private_args, test_args, '-DKILN_TEMPLATES="@0@"'.format(meson.project_source_root() / 'templates')],
  dependencies: [private_deps, simulator_dep, doctest_dep],
  override_options: test_options,
  build_by_default: false,
)

if get_option('b_sanitize') == 'none'
  test('barriers', barriers_test, suite: 'cuda', env: cuda_test_env, depends: cuda_test_depends, timeout: 600)
  arguments = {
    'machines': [files('machines_test.py'), gpu_probe, kiln_tests],
    'gpu-check': [files('gpu_check_test.py'), meson.project_build_root()],
  }
  foreach name, args : arguments
    test(
      name,
      find_program('python3'),
      args: args,
      suite: 'cuda',
      env: cuda_test_env,
      depends: [cuda_test_depends, gpu_probe, gpu_worker, kiln_tests],
      timeout: 600,
    )
  endforeach
endif
