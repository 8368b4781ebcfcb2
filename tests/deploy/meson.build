# These run whole processes, in environments that are wrong in one way each.
deploy_subject = executable(
  'subject',
  'subject.cpp',
  cpp_args: '-DKILN_MODELS_FOLDER="@0@"'.format(meson.project_source_root() / 'tests/model/data'),
  dependencies: [kiln_dep, threads_dep],
  override_options: test_options,
  build_by_default: false,
)

if is_variable('kiln_cache')
  served_model = executable(
    'served-model',
    'served_model.cpp',
    dependencies: [resnet50_dep, dl_dep],
    override_options: test_options,
    build_by_default: false,
  )
  deploy_env = {
    'PYTHONDONTWRITEBYTECODE': '1',
    'PYTHONPATH': meson.current_source_dir(),
    'TEST_KILN_CACHE': kiln_cache.full_path(),
    'TEST_KILN_MODEL': kiln_model.full_path(),
    'TEST_SERVED_MODEL': served_model.full_path(),
    'TEST_SIMULATOR': get_variable('simulator_dir', ''),
    'TEST_SUBJECT': deploy_subject.full_path(),
  }
  foreach module : ['faults', 'model_bundles', 'models', 'schedules', 'warm_start']
    test(
      module.replace('_', ' '),
      find_program('python3'),
      args: ['-m', 'unittest', '-v', 'test_' + module],
      env: deploy_env,
      depends: [deploy_subject, served_model, kiln_cache, kiln_model, cuda_test_depends],
      suite: 'deploy',
      timeout: 900,
    )
  endforeach
endif
