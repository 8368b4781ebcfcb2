# The simulated driver. Tests put simulator_dir on LD_LIBRARY_PATH, where the product finds it as libcuda.so.1.
simulator_dir = meson.current_build_dir()

# Every CUDA test runs through its interpreter, so it is optimised for this machine and never instrumented.
simulator_args = cpp.get_supported_arguments(
  '-O2',
  '-march=native',
  '-mtune=generic',
  '-fvect-cost-model=dynamic',
  '-ffp-contract=off',
  '-fno-math-errno',
  '-fno-trapping-math',
  '-fno-strict-aliasing',
  '-fno-semantic-interposition',
  '-fwrapv',
  '-fno-sanitize=all',
  '-fno-profile-arcs',
  '-fno-test-coverage',
)

simulator = shared_library(
  'cuda',
  'driver/address_space.cpp',
  'driver/capture.cpp',
  'driver/contexts.cpp',
  'driver/control.cpp',
  'driver/copies.cpp',
  'driver/cubin.cpp',
  'driver/devices.cpp',
  'driver/errors.cpp',
  'driver/hazards.cpp',
  'driver/launch.cpp',
  'driver/memory.cpp',
  'driver/modules.cpp',
  'driver/queue.cpp',
  'driver/state.cpp',
  'driver/streams.cpp',
  'ptx/bitwise.cpp',
  'ptx/builder.cpp',
  'ptx/collective.cpp',
  'ptx/comparison.cpp',
  'ptx/conversion.cpp',
  'ptx/execute.cpp',
  'ptx/floating.cpp',
  'ptx/integer.cpp',
  'ptx/memory.cpp',
  'ptx/races.cpp',
  'ptx/source.cpp',
  'ptx/statement.cpp',
  'ptx/tensor_cores.cpp',
  'ptx/tokens.cpp',
  'ptx/translate.cpp',
  soversion: '1',
  build_by_default: false,
  cpp_args: simulator_args,
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
  link_depends: 'exports.map',
  dependencies: [cuda_headers, fmt_dep, threads_dep],
  override_options: ['b_sanitize=none', 'b_coverage=false', 'debug=false', 'optimization=2', 'unity=on', 'unity_size=16'],
)

# For test-only libraries, which include "simulator/control.h".
simulator_dep = declare_dependency(
  link_with: simulator,
  include_directories: include_directories('..'),
  dependencies: cuda_headers,
)

# For programs that find NVIDIA's libraries as kiln does; the library does not export this code.
nvidia_library_finder = files('../../jit/nvidia_library.cpp', '../../jit/settings.cpp')

simulator_tests = executable(
  'simulator-tests',
  'selftest/harness.cpp',
  'selftest/hazards_test.cpp',
  'selftest/instructions_test.cpp',
  'selftest/maths_test.cpp',
  'selftest/rules_test.cpp',
  'selftest/streams_test.cpp',
  'selftest/tensor_cores_test.cpp',
  nvidia_library_finder,
  cpp_args: [private_args, '-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS'],
  dependencies: [simulator_dep, doctest_dep, fmt_dep, threads_dep, dl_dep],
  include_directories: private_includes,
  override_options: ['optimization=0', 'unity=on', 'unity_size=8'],
  build_by_default: false,
)
test('simulator', simulator_tests, suite: 'cuda', env: {'LD_LIBRARY_PATH': simulator_dir}, timeout: 300)

# In the same folder, so that the real library never meets the simulated driver. It has the name that kiln tries
# first, and a copy has the name for older drivers.
simulated_libraries = []
if has_cublaslt
  simulated_cublaslt = shared_library(
    'cublasLt',
    'cublaslt/descriptors.cpp',
    'cublaslt/matmul.cpp',
    soversion: '13',
    dependencies: simulator_dep,
    override_options: ['b_sanitize=none', 'b_coverage=false', 'debug=false', 'optimization=1'],
    build_by_default: false,
  )
  simulated_libraries += custom_target(
    input: simulated_cublaslt,
    output: 'libcublasLt.so.12',
    command: ['cp', '@INPUT@', '@OUTPUT@'],
  )
endif

if has_cudnn
  simulated_libraries += shared_library(
    'cudnn',
    'cudnn/compute.cpp',
    'cudnn/descriptors.cpp',
    'cudnn/engines.cpp',
    'cudnn/meanings.cpp',
    soversion: '9',
    cpp_args: [simulator_args, '-fopenmp-simd'],
    dependencies: [simulator_dep, dl_dep],
    override_options: ['b_sanitize=none', 'b_coverage=false', 'debug=false'],
    build_by_default: false,
  )
  foreach part : ['graph', 'heuristic', 'engines_precompiled', 'engines_runtime_compiled']
    simulated_libraries += shared_library(
      'cudnn_' + part,
      'cudnn/part.cpp',
      soversion: '9',
      override_options: ['b_sanitize=none', 'b_coverage=false'],
      build_by_default: false,
    )
  endforeach
endif

if has_nccl
  simulated_nccl = shared_library(
    'nccl',
    files('nccl/api.cpp', 'nccl/collective.cpp', 'nccl/meeting.cpp'),
    soversion: '2',
    dependencies: simulator_dep,
    override_options: ['b_sanitize=none', 'b_coverage=false', 'debug=false', 'optimization=1'],
    build_by_default: false,
  )
  simulated_libraries += simulated_nccl
endif

# All that a simulated run loads.
alias_target('simulator', simulator, simulated_libraries)
