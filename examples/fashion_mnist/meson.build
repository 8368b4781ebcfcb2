zlib_dep = dependency('zlib', required: false, include_type: 'system')
summary('Fashion-MNIST example', zlib_dep.found() ? 'yes' : 'no: it needs zlib')
if zlib_dep.found()
  # The work is in the kernels.
  fashion_mnist = executable(
    'fashion_mnist',
    files('data.cpp', 'main.cpp'),
    dependencies: [examples_dep, kiln_distributed_dep, cli_dep, fmt_dep, zlib_dep],
    override_options: ['optimization=0'],
  )
endif
