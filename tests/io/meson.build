test_sources += files('dlpack_test.cpp', 'files_test.cpp', 'headers_test.cpp')

# Python cannot load a library that was built with a sanitizer.
if get_option('b_sanitize') == 'none'
  bridge = shared_module('python-bridge', 'python_bridge.cpp', dependencies: kiln_dep, override_options: test_options)
  test(
    'NumPy and safetensors',
    find_program('env'),
    # scripts/test puts the packages in this environment.
    args: ['PATH=@0@/venv/bin:/usr/local/bin:/usr/bin:/bin'.format(meson.project_build_root()), 'python3', files('python_test.py'), bridge],
    env: {'KILN_DEVICE': 'cpu'},
    suite: 'cpu',
    timeout: 300,
  )
endif
