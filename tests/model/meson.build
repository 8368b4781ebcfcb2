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

if add_languages('c', native: false, required: false)
  c_api_test = executable(
    'c-api-test',
    'c_api_test.c',
    dependencies: [kiln_dep, threads_dep],
    link_language: 'cpp',
    override_options: test_options,
  )
  model_data = meson.current_source_dir() / 'data'
  test('C API', c_api_test, suite: 'cpu', args: model_data, env: {'KILN_DEVICE': 'cpu'}, timeout: 300)
  if cuda_headers.found()
    test('C API', c_api_test, suite: 'cuda', args: model_data, env: cuda_test_env, depends: cuda_test_depends, timeout: 300)
  endif
endif

# Python can load neither a static library nor one that was built with a sanitizer.
if get_option('b_sanitize') == 'none' and get_option('default_library') == 'shared'
  test(
    'C API through ctypes',
    find_program('env'),
    args: ['PATH=@0@/venv/bin:/usr/local/bin:/usr/bin:/bin'.format(meson.project_build_root()), 'python3', files('test_ctypes.py'), kiln_lib],
    suite: 'cpu',
    timeout: 300,
  )
endif
