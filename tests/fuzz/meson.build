# scripts/fuzz builds these with clang. What they find becomes a case in the ordinary tests.
fuzz_targets = {
  'npy': [files('npy.cpp'), kiln_dep],
  'safetensors': [files('safetensors.cpp'), kiln_dep],
}
if is_variable('repl_dep')
  fuzz_targets += {'repl': [files('repl.cpp'), repl_dep]}
endif

foreach name, target : fuzz_targets
  executable('fuzz-' + name, target[0], dependencies: target[1], link_args: '-fsanitize=fuzzer', build_by_default: false)
endforeach
