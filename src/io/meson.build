# JSON and DLPack are headers only.
json_headers = dependency('nlohmann_json', include_type: 'system').partial_dependency(compile_args: true, includes: true)
private_deps += json_headers
if not cpp.has_header('dlpack/dlpack.h')
  error('dlpack/dlpack.h was not found; Debian and Ubuntu have it in libdlpack-dev')
endif
private_deps += [dependency('libzip', include_type: 'system'), dependency('libdeflate', include_type: 'system')]

kiln_sources += files('stored_array.cpp')
compact_sources += files(
  'dlpack.cpp',
  'files.cpp',
  'input.cpp',
  'named_tensors.cpp',
  'npy.cpp',
  'npz.cpp',
  'output.cpp',
  'print.cpp',
  'safetensors.cpp',
  'safetensors_header.cpp',
  'zip.cpp',
)
