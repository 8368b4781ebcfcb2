test_sources += files('distances_test.cpp', 'einsum_test.cpp', 'matmul_test.cpp')

# These test what the library does not export, so they link its objects.
product_tests = executable(
  'product-tests',
  files('../cache/main.cpp', 'product_launch_test.cpp', 'quantised_test.cpp'),
  objects: kiln_lib.extract_all_objects(recursive: true),
  include_directories: [public_includes, private_includes],
  cpp_args: '-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS',
  dependencies: [private_deps, doctest_dep],
  override_options: test_options,
  build_by_default: false,
)
test('products below the public operations', product_tests, suite: 'cpu', env: {'KILN_DEVICE': 'cpu'}, timeout: 300)
if cuda_headers.found()
  test(
    'int8 weights',
    product_tests,
    suite: 'cuda',
    args: '--source-file=*/quantised_test*',
    env: cuda_test_env,
    depends: cuda_test_depends,
    timeout: 300,
  )
endif
if find_program('g++', required: false).found()
  test(
    'products in the shapes of AVX-512',
    product_tests,
    suite: 'cpu',
    args: '--test-case=every level*',
    env: {
      'KILN_DEVICE': 'cpu',
      'KILN_CXX': meson.current_source_dir() / 'widest-g++',
      'KILN_CACHE_DIR': meson.current_build_dir() / 'widest-kernels',
    },
    timeout: 300,
  )
endif
