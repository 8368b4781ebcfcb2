if not is_variable('kiln_resnet50')
  subdir_done()
endif

resnet50_tests = executable(
  'resnet50-tests',
  'model_test.cpp',
  link_whole: test_support,
  dependencies: [test_support_dep, resnet50_dep],
  override_options: test_options,
)

test('resnet50 model', resnet50_tests, suite: 'cpu', env: {'KILN_DEVICE': 'cpu'}, timeout: 600)
if cuda_headers.found()
  test('resnet50 model', resnet50_tests, suite: 'cuda', env: cuda_test_env, depends: cuda_test_depends, timeout: 900)
endif
test('resnet50 model', resnet50_tests, suite: 'gpu', args: '--skip-without-gpu', env: {'KILN_DEVICE': 'cuda'}, timeout: 600)

test(
  'programs resnet50',
  python,
  suite: 'cpu',
  args: program_arguments + ['test_resnet50'],
  env: {'KILN_DEVICE': 'cpu'},
  depends: kiln_resnet50,
  timeout: 600,
)
