test_sources += files('int8_test.cpp', 'module_test.cpp', 'run_test.cpp')
test_deps += declare_dependency(compile_args: '-DKILN_TESTS_FOLDER="@0@"'.format(meson.project_source_root() / 'tests'))

if is_variable('kiln_model')
  test(
    'kiln-model',
    find_program('python3'),
    suite: 'cpu',
    args: ['-B', files('test_command.py'), kiln_model],
    env: {'KILN_DEVICE': 'cpu', 'KILN_TEST_SANITIZED': (get_option('b_sanitize') != 'none').to_string()},
    timeout: 300,
  )
endif
