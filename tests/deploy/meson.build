# These run whole processes, in environments that are wrong in one way each.
deploy_subject = executable(
  'subject',
  'subject.cpp',
  dependencies: [kiln_dep, threads_dep],
  override_options: test_options,
  build_by_default: false,
)

if is_variable('kiln_cache')
  deploy_env = {
    'PYTHONDONTWRITEBYTECODE': '1',
    'PYTHONPATH': meson.current_source_dir(),
    'TEST_KILN_CACHE': kiln_cache.full_path(),
    'TEST_SIMULATOR': get_variable('simulator_dir', ''),
    'TEST_SUBJECT': deploy_subject.full_path(),
  }
  foreach module : ['faults', 'warm_start']
    test(
      module.replace('_', ' '),
      find_program('python3'),
      args: ['-m', 'unittest', '-v', 'test_' + module],
      env: deploy_env,
      depends: [deploy_subject, kiln_cache, cuda_test_depends],
      suite: 'deploy',
      timeout: 900,
    )
  endforeach
endif
