# These test what the library does not export, so they link its objects.
test(
  'cache, formats, allocators and the pool',
  executable(
    'internal-tests',
    # In a unity build, doctest is implemented only if the first file that includes it asks for that.
    files('main.cpp', 'backend_test.cpp', 'disk_cache_test.cpp', 'formats_test.cpp', 'fused_manifest_test.cpp', 'pool_test.cpp'),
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
