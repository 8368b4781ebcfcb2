if not is_variable('generate')
  subdir_done()
endif

generate_tests = executable(
  'generate-tests',
  'parts_test.cpp',
  cpp_args: '-DKILN_DECODER_FILE="@0@"'.format(meson.current_source_dir() / 'data/decoder.pt2'),
  link_whole: test_support,
  dependencies: [test_support_dep, generate_dep, cuda_headers, dl_dep],
  override_options: test_options,
)

test('generate parts', generate_tests, suite: 'cpu', env: {'KILN_DEVICE': 'cpu'}, timeout: 300)
if cuda_headers.found()
  test('generate parts', generate_tests, suite: 'cuda', env: cuda_test_env, depends: cuda_test_depends, timeout: 600)
endif
test(
  'generate',
  find_program('python3'),
  suite: 'cpu',
  args: ['-B', files('test_generate.py'), generate],
  env: {'KILN_DEVICE': 'cpu'},
  timeout: 600,
)
