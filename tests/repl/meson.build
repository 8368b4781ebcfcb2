# The programs are tested from outside, as a user runs them.
if not is_variable('kiln_repl')
  subdir_done()
endif

python = find_program('python3')
programs_to_test = [kiln_repl, tour, edges, fit]
program_arguments = ['-B', files('run.py'), meson.project_build_root()]

foreach name : ['language', 'blocks', 'format', 'input', 'terminal', 'bindings', 'extending', 'files', 'models', 'training', 'commands', 'examples']
  test(
    'programs ' + name,
    python,
    suite: 'cpu',
    args: program_arguments + ['test_' + name],
    env: {'KILN_DEVICE': 'cpu', 'KILN_TEST_NVRTC': cuda_headers.found().to_string()},
    depends: programs_to_test,
    timeout: 300,
  )
endforeach

if cuda_test_depends.length() > 0
  foreach name : ['commands', 'examples']
    test(
      'programs ' + name,
      python,
      suite: 'cuda',
      args: program_arguments + ['test_' + name],
      env: cuda_test_env,
      depends: programs_to_test + cuda_test_depends,
      timeout: 300,
    )
  endforeach
endif

if is_variable('fashion_mnist')
  arguments = program_arguments + ['test_fashion_mnist']
  test('Fashion-MNIST', python, suite: 'cpu', args: arguments, env: {'KILN_DEVICE': 'cpu'}, depends: fashion_mnist, timeout: 300)
endif

arguments = program_arguments + ['test_finetune', 'test_finetune_tables']
test('fine-tuning', python, suite: 'cpu', args: arguments, env: {'KILN_DEVICE': 'cpu'}, depends: kiln_finetune, timeout: 300)
