test_sources += files('attention_test.cpp', 'convolution_test.cpp', 'interpolate_test.cpp', 'losses_test.cpp', 'pointwise_test.cpp', 'rows_test.cpp')
test_sources += files('image_layers_test.cpp', 'module_test.cpp', 'optimizer_test.cpp')
test_sources += files('batch_norm_test.cpp', 'pooling_test.cpp')
test_sources += files('convolution_axes_test.cpp', 'normalization_test.cpp', 'pooling_axes_test.cpp', 'resampling_test.cpp')
test_sources += files('attention_kernels_test.cpp', 'attention_reference.cpp')
test_sources += files('aten_forms_test.cpp', 'recurrent_test.cpp')
test_sources += files('row_lengths_test.cpp')
test_sources += files('checkpoint_test.cpp', 'lr_scheduler_test.cpp')
test_sources += files('clip_grad_test.cpp', 'custom_optimizer_test.cpp', 'grad_scaler_test.cpp')

# These test what the library does not export, so they link its objects.
row_launch_tests = executable(
  'row-launch-tests',
  'companions_test.cpp',
  'row_prologue_test.cpp',
  objects: kiln_lib.extract_all_objects(recursive: true),
  link_whole: test_support,
  include_directories: [public_includes, private_includes, include_directories('..')],
  cpp_args: test_args,
  dependencies: [private_deps, doctest_dep],
  override_options: test_options,
  build_by_default: false,
)
test('row prologues and companions', row_launch_tests, suite: 'cpu', env: {'KILN_DEVICE': 'cpu'}, timeout: 300)
if cuda_headers.found()
  test('row prologues and companions', row_launch_tests, suite: 'cuda', env: cuda_test_env, depends: cuda_test_depends, timeout: 300)
endif

convolution_launch_tests = executable(
  'convolution-launch-tests',
  'convolution_launch_test.cpp',
  objects: kiln_lib.extract_all_objects(recursive: true),
  link_whole: test_support,
  include_directories: [public_includes, private_includes, include_directories('..')],
  cpp_args: test_args,
  dependencies: [private_deps, doctest_dep],
  override_options: test_options,
  build_by_default: false,
)
test('convolutions for schedules', convolution_launch_tests, suite: 'cpu', env: {'KILN_DEVICE': 'cpu'}, timeout: 300)
if find_program('g++', required: false).found()
  test(
    'convolutions in the shapes of AVX-512',
    convolution_launch_tests,
    suite: 'cpu',
    args: '--test-case=every level*',
    env: {
      'KILN_DEVICE': 'cpu',
      'KILN_CXX': meson.project_source_root() / 'tests/matmul/widest-g++',
      'KILN_CACHE_DIR': meson.current_build_dir() / 'widest-kernels',
    },
    timeout: 300,
  )
endif
subdir('layers')
