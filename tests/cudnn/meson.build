if not has_cudnn
  subdir_done()
endif

test_sources += files('engines_test.cpp')

# kiln's own descriptor code, which the library does not export.
cudnn_plan_tests = executable(
  'cudnn-plan-tests',
  'plan_test.cpp',
  cudnn_planner,
  '../../src/backends/optional_library.cpp',
  nvidia_library_finder,
  include_directories: [public_includes, private_includes],
  cpp_args: [private_args, '-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS'],
  dependencies: [doctest_dep, fmt_dep, cuda_headers, threads_dep, dl_dep],
  override_options: test_options,
  build_by_default: false,
)

# A sanitizer would only report on NVIDIA's library.
if get_option('b_sanitize') == 'none'
  test('real cuDNN', cudnn_plan_tests, suite: 'cudnn', args: files('h100.json'), timeout: 300)
  test(
    'simulated cuDNN',
    cudnn_plan_tests,
    suite: 'cuda',
    args: '--simulated',
    env: cuda_test_env,
    depends: cuda_test_depends,
  )
endif
