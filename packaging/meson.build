# How other projects find kiln: as a subproject, through pkg-config, or through CMake.
meson.override_dependency('kiln', kiln_dep)
meson.override_dependency('kiln-distributed', kiln_distributed_dep)
install_subdir(meson.project_source_root() / 'src/include/kiln', install_dir: get_option('includedir'))

# Leads an installed program to the library, wherever the prefix is moved.
program_rpath = '$ORIGIN' / '..' / get_option('libdir')

is_static = get_option('default_library') == 'static'
import('pkgconfig').generate(
  name: 'kiln',
  description: 'A tensor runtime with JIT kernels for CUDA and the CPU',
  install_dir: get_option('libdir') / 'pkgconfig',
  # Given the target itself, Meson would require the shared library's private dependencies of its users.
  libraries: is_static ? [kiln_lib] : ['-L${libraries}', '-lkiln'],
  extra_cflags: '-I${headers}',
  variables: ['libraries=${libdir}', 'headers=${includedir}'],
  # For PKG_CONFIG_PATH=build/meson-uninstalled.
  uninstalled_variables: ['libraries=' + meson.project_build_root(), 'headers=' + meson.project_source_root() / 'src/include'],
)
if installs_distributed
  import('pkgconfig').generate(
    name: 'kiln-distributed',
    description: 'Collectives and data-parallel training for kiln, on MPI and NCCL',
    install_dir: get_option('libdir') / 'pkgconfig',
    libraries: ['-L${libdir}', '-lkiln-distributed'],
    requires: 'kiln',
  )
endif

# Meson's own writer of version files needs CMake installed, which a build should not.
configure_file(
  input: 'kilnConfigVersion.cmake.in',
  output: 'kilnConfigVersion.cmake',
  configuration: {'version': meson.project_version()},
  install_dir: get_option('libdir') / 'cmake/kiln',
)
import('cmake').configure_package_config_file(
  name: 'kiln',
  input: 'kilnConfig.cmake.in',
  configuration: configuration_data({
    'distributed': installs_distributed ? 'TRUE' : 'FALSE',
    'includedir': get_option('includedir'),
    'kind': is_static ? 'STATIC' : 'SHARED',
    'extension': is_static ? 'a' : 'so.' + meson.project_version(),
  }),
)
