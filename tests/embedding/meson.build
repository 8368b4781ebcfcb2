test_sources += files('blob_test.cpp', 'threads_test.cpp')
if cuda_headers.found()
  test_sources += files('callers_stream_test.cpp')
endif

if get_option('b_sanitize') == 'none' and get_option('default_library') == 'shared'
  foreach name : ['Installed', 'Subproject']
    test(
      name.to_lower(),
      find_program('python3'),
      args: [files('install_test.py'), meson.project_build_root(), name],
      suite: 'install',
      timeout: 1200,
      # The longest test starts first.
      priority: 1,
    )
  endforeach
endif
