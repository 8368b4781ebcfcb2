# scripts/fuzz builds these with clang. What they find becomes a case in the ordinary tests.
foreach name : ['bundle', 'manifest', 'model', 'npy', 'npz', 'safetensors']
  executable(
    'fuzz-' + name,
    name + '.cpp',
    # The library's own objects, since two of the parsers are private and a manifest can name any operation.
    objects: kiln_lib.extract_all_objects(recursive: true),
    include_directories: [public_includes, private_includes],
    dependencies: private_deps,
    link_args: '-fsanitize=fuzzer',
    build_by_default: false,
  )
endforeach

if is_variable('repl_dep')
  executable('fuzz-repl', 'repl.cpp', dependencies: repl_dep, link_args: '-fsanitize=fuzzer', build_by_default: false)
endif
