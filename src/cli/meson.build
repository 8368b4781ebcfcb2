cli_dep = dependency('CLI11', required: get_option('programs'), include_type: 'system')
if not cli_dep.found()
  subdir_done()
endif

# A shared library does not export the code that reads the cache and finds the compilers. Of a static one, the
# linker would keep only the operations that the program calls, and a manifest can name any. A unity build has no objects
# for single files.
cli_is_static = get_option('default_library') == 'static' or get_option('unity') != 'off'

kiln_cache = executable(
  'kiln-cache',
  files('bundle_commands.cpp', 'cache_commands.cpp', 'info.cpp', 'main.cpp'),
  objects: cli_is_static ? kiln_lib.extract_all_objects(recursive: true) : kiln_lib.extract_objects(cache_sources + compiler_sources),
  include_directories: [public_includes, private_includes],
  cpp_args: private_args,
  dependencies: [private_deps, cli_dep],
  link_with: cli_is_static ? [] : kiln_lib,
  override_options: ['optimization=0'],
  install: true,
  install_rpath: program_rpath,
)

kiln_model = executable(
  'kiln-model',
  files('model/info.cpp', 'model/main.cpp', 'model/profile.cpp', 'model/run.cpp'),
  include_directories: private_includes,
  cpp_args: private_args,
  dependencies: [kiln_dep, fmt_dep, cli_dep, json_headers],
  override_options: ['optimization=0', 'unity=on'],
  install: true,
  install_rpath: program_rpath,
)
