project('consumer', 'cpp', default_options: ['cpp_std=c++20'])

executable('consumer', 'main.cpp', dependencies: dependency('kiln'))
executable('ranks', 'ranks.cpp', dependencies: dependency('kiln-distributed'))
