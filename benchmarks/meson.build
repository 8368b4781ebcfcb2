# scripts/benchmark compiles these itself, for kiln and for libtorch alike. The targets serve linters and profilers.
foreach name : ['cold_kernels', 'one_line', 'worker']
  executable(name, name + '.cpp', dependencies: [kiln_dep, threads_dep], build_by_default: false)
endforeach

executable('warm_start', 'warm_start.cpp', dependencies: kiln_dep, build_by_default: false)
