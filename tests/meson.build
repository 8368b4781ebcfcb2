# One program holds the tests of the library, and runs them on the device that KILN_DEVICE names.
test_sources = []
test_deps = []

# Tests are compiled far more often than their own code is a bottleneck.
test_options = ['optimization=0']
test_args = ['-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS']
# UBSan is there for the library and the programs. In the tests' own code it would double the compile time.
if get_option('b_sanitize') == 'address,undefined'
  test_args += '-fno-sanitize=undefined'
endif
test_support_dep = declare_dependency(
  compile_args: test_args,
  include_directories: include_directories('.'),
  dependencies: [kiln_dep, doctest_dep, threads_dep],
)
test_support = [
  static_library(
    'test-support',
    files(
      'support/array.cpp',
      'support/expect.cpp',
      'support/gradient.cpp',
      'support/random.cpp',
      'support/skip.cpp',
    ),
    dependencies: test_support_dep,
    override_options: ['optimization=1', 'unity=on'],
    build_by_default: false,
  ),
  # It holds all of doctest, which takes long to optimise.
  static_library(
    'test-main',
    'support/main.cpp',
    dependencies: test_support_dep,
    override_options: test_options,
    build_by_default: false,
  ),
]

cuda_test_env = environment({'KILN_DEVICE': 'cuda'})
cuda_test_depends = []
if cuda_headers.found()
  subdir('simulator')
  cuda_test_env.prepend('LD_LIBRARY_PATH', simulator_dir)
  # The simulated driver runs the PTX that a cubin carries only with line information.
  cuda_test_env.set('KILN_LINEINFO', '1')
  # A race, or a read of memory that nothing wrote since kiln handed it out, fails the test.
  cuda_test_env.set('KILN_POISON', '1')
  cuda_test_env.set('KILN_SIM_EXIT_CODE', '86')
  cuda_test_depends += [simulator, simulated_libraries]
endif

# Each folder adds its files to test_sources, or registers tests of its own.
subdir('fusion')
subdir('graph')
subdir('repl')
subdir('scripts')
subdir('cuda')
subdir('cudnn')
subdir('cache')
subdir('deploy')
subdir('docs')
subdir('distributed')
subdir('autocast')
subdir('autograd')
subdir('embedding')
subdir('fuzz')
subdir('generate')
subdir('io')
subdir('ops')
subdir('runtime')
subdir('indexing')
subdir('matmul')
subdir('model')
subdir('nn')
subdir('resnet50')
subdir('schedule')
subdir('table')

kiln_tests = executable(
  'kiln-tests',
  test_sources,
  link_whole: test_support,
  cpp_pch: 'pch/precompiled.h',
  dependencies: [test_support_dep, test_deps],
  # Joining these saves little, since most of their compile time goes to their own code.
  override_options: test_options + 'unity=off',
)

shards = 4
foreach index : range(1, shards + 1)
  name = 'library @0@ of @1@'.format(index, shards)
  shard = '--shard=@0@/@1@'.format(index, shards)
  test(name, kiln_tests, suite: 'cpu', args: shard, env: {'KILN_DEVICE': 'cpu'}, timeout: 900)
  test(
    name,
    kiln_tests,
    suite: 'cuda',
    args: cuda_headers.found() ? shard : [shard, '--skip-without-gpu'],
    env: cuda_test_env,
    depends: cuda_test_depends,
    timeout: 900,
  )
endforeach
test('library', kiln_tests, suite: 'gpu', args: '--skip-without-gpu', env: {'KILN_DEVICE': 'cuda'}, timeout: 1800)

if cuda_headers.found()
  subdir('machines')
endif
