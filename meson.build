project(
  'kiln',
  'cpp',
  version: '0.3.0',
  meson_version: '>=0.61',
  default_options: ['cpp_std=c++20', 'optimization=2', 'debug=false', 'warning_level=2'],
)

cpp = meson.get_compiler('cpp')
fs = import('fs')

# g++ takes a file that a unity build includes for a header.
if get_option('unity') != 'off'
  add_project_arguments(cpp.get_supported_arguments('-Wno-subobject-linkage'), language: 'cpp')
endif

fmt_dep = dependency('fmt', include_type: 'system')
xxhash_dep = dependency('libxxhash').partial_dependency(compile_args: true, includes: true)
threads_dep = dependency('threads')
openmp_dep = dependency('openmp')
dl_dep = cpp.find_library('dl', required: false)

# Only NVIDIA's headers are needed to build; its libraries are opened at run time.
cuda_headers = dependency('', required: false)
cuda_include_dir = ''
if not get_option('cuda').disabled()
  cuda_folders = ['/usr/local/cuda/include', '/opt/cuda/include', '/usr/include']
  if get_option('nvidia_include_dir') != ''
    cuda_folders = [get_option('nvidia_include_dir')]
  endif
  foreach folder : cuda_folders
    if not cuda_headers.found() and fs.exists(folder / 'cuda.h') and fs.exists(folder / 'nvrtc.h')
      cuda_headers = declare_dependency(compile_args: folder == '/usr/include' ? [] : ['-isystem', folder])
      cuda_include_dir = folder
    endif
  endforeach
  if get_option('cuda').enabled() and not cuda_headers.found()
    error('cuda.h and nvrtc.h are in none of @0@; set -Dnvidia_include_dir'.format(cuda_folders))
  endif
endif
summary('CUDA back end', cuda_headers.found() ? 'yes' : 'no, CPU only: cuda.h and nvrtc.h were not found')

public_includes = include_directories('src/include')
private_includes = include_directories('.', 'src')
private_args = ['-DKILN_WITH_CUDA=@0@'.format(cuda_headers.found().to_int())]
private_args += '-DKILN_CUDA_INCLUDE_DIR="@0@"'.format(cuda_include_dir)
private_args += '-DKILN_VERSION="@0@"'.format(meson.project_version())
private_deps = [fmt_dep, xxhash_dep, threads_dep, openmp_dep, dl_dep, cuda_headers]

# Each folder adds its own files. The compact ones load, check and set up, and hold no hot loop.
kiln_sources = []
compact_sources = []
subdir('cache')
subdir('templates')
subdir('jit')
subdir('src')

# Only the source interface is promised, so a program must not load another minor release's library.
soversion = '@0@.@1@'.format(meson.project_version().split('.')[0], meson.project_version().split('.')[1])
exports = meson.current_source_dir() / 'packaging/exports.map'
kiln_options = {
  'include_directories': [public_includes, private_includes],
  'cpp_args': private_args,
  'cpp_pch': 'src/pch/precompiled.h',
  'dependencies': private_deps,
  'gnu_symbol_visibility': 'inlineshidden',
}
# Optimised for size, the compact files take 40% less of the library.
compact_objects = []
if get_option('optimization') in ['2', '3']
  compact_objects = static_library('kiln-compact', compact_sources, kwargs: kiln_options, override_options: ['optimization=s'], pic: true).extract_all_objects(recursive: true)
else
  kiln_sources += compact_sources
endif
kiln_lib = library(
  'kiln',
  kiln_sources,
  objects: compact_objects,
  kwargs: kiln_options,
  # The library calls its own public functions directly, not through the dynamic linker's table.
  link_args: ['-Wl,--version-script=' + exports, '-Wl,-Bsymbolic-functions'],
  link_depends: exports,
  version: meson.project_version(),
  soversion: soversion,
  install: true,
)
kiln_dep = declare_dependency(link_with: kiln_lib, include_directories: public_includes)
subdir('src/distributed')
subdir('packaging')

# A project that has kiln as a subproject wants only the library, unless it asks for more.
if get_option('programs').disable_auto_if(meson.is_subproject()).allowed()
  subdir('src/cli')
  subdir('examples')
  subdir('benchmarks')
endif

tests = get_option('tests').disable_auto_if(meson.is_subproject())
doctest_dep = dependency('doctest', required: tests, include_type: 'system')
if doctest_dep.found()
  subdir('tests')
endif
