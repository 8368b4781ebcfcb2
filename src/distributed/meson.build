# kiln-distributed uses only the public API of kiln. It needs the headers of MPI and NCCL to build with them, and
# opens their libraries at run time, so a program that links it still starts where they are missing.
mpi_dep = dependency('mpi', language: 'cpp', required: get_option('mpi'), include_type: 'system')
has_nccl = cuda_headers.found() and cpp.check_header('nccl.h', dependencies: cuda_headers)
summary('MPI', mpi_dep.found() ? 'yes' : 'no: without mpi.h, kiln-distributed cannot join the ranks of mpirun')
summary('NCCL', has_nccl ? 'yes' : 'no: without nccl.h, kiln-distributed cannot join GPUs')

mpi_headers = declare_dependency(
  compile_args: ['-DOMPI_SKIP_MPICXX', '-DMPICH_SKIP_MPICXX'],
  dependencies: mpi_dep.partial_dependency(compile_args: true, includes: true),
)

distributed_sources = files(
  'checkpoint.cpp',
  'collectives.cpp',
  'data_parallel.cpp',
  'group.cpp',
  'group_state.cpp',
  'launcher.cpp',
  'reducer.cpp',
  'sampler.cpp',
)
if mpi_dep.found()
  distributed_sources += files('host_reduce.cpp', 'mpi_library.cpp', 'mpi_transport.cpp')
else
  distributed_sources += files('mpi_absent.cpp')
endif
distributed_sources += has_nccl ? files('nccl_library.cpp', 'nccl_transport.cpp', 'watchdog.cpp') : files('nccl_absent.cpp')
# A shared kiln does not export these helpers, and a static one already holds them.
if get_option('default_library') != 'static'
  distributed_sources += files('../../cache/file.cpp', '../core/errors.cpp')
endif

# A parent project that links it gets it built in any case.
installs_distributed = get_option('distributed').disable_auto_if(meson.is_subproject()).allowed()
kiln_distributed_lib = library(
  'kiln-distributed',
  distributed_sources,
  include_directories: private_includes,
  cpp_args: '-fopenmp-simd',
  cpp_pch: '../pch/precompiled.h',
  dependencies: [kiln_dep, fmt_dep, threads_dep, dl_dep, cuda_headers, mpi_headers],
  gnu_symbol_visibility: 'inlineshidden',
  # It leaves a handler that finalises MPI at exit, so it may not be unloaded.
  link_args: ['-Wl,--version-script=' + exports, '-Wl,-z,nodelete'],
  link_depends: exports,
  version: meson.project_version(),
  soversion: soversion,
  build_by_default: installs_distributed,
  install: installs_distributed,
  install_rpath: '$ORIGIN',
)
kiln_distributed_dep = declare_dependency(link_with: kiln_distributed_lib, dependencies: kiln_dep)
