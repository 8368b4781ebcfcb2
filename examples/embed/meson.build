# A project of its own, which uses an installed kiln. See docs/embedding.md.
project('embed', 'cpp', default_options: ['cpp_std=c++20', 'buildtype=release'])

bundle = custom_target(
  input: 'kernels.manifest',
  output: 'kernels.bundle',
  command: [find_program('kiln-cache'), 'build', '@INPUT@', '--target', get_option('targets'), '-o', '@OUTPUT@'],
)

# The linker wraps the file in an object, between the symbols _binary_kernels_bundle_start and _end.
bundle_object = custom_target(
  input: bundle,
  output: 'kernels.o',
  command: [find_program('ld'), '-r', '-z', 'noexecstack', '-b', 'binary', '@INPUT@', '-o', '@OUTPUT@'],
)

executable('embed', 'main.cpp', bundle_object, dependencies: [dependency('kiln'), dependency('threads')])
