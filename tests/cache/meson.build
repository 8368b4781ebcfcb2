# These test what the library does not export, so they link its objects.
test(
  'cache, formats and allocators',
  executable(
    'internal-tests',
    files('backend_test.cpp', 'disk_cache_test.cpp', 'formats_test.cpp', 'main.cpp'),
    objects: kiln_lib.extract_all_objects(recursive: true),
    include_directories: [public_includes, private_includes],
    cpp_args: '-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS',
    dependencies: [private_deps, doctest_dep],
    override_options: test_options,
    build_by_default: false,
  ),
  suite: 'cpu',
  timeout: 300,
)
