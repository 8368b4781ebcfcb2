programs = get_option('programs')
cli_dep = dependency('CLI11', required: programs, include_type: 'system')
json_dep = dependency('nlohmann_json', required: programs, include_type: 'system')
edit_dep = dependency('libedit', required: programs, include_type: 'system')
stb_dep = dependency('stb', required: programs, include_type: 'system')
webp_dep = dependency('libwebpdemux', required: programs, include_type: 'system')
if not (cli_dep.found() and json_dep.found() and edit_dep.found() and stb_dep.found() and webp_dep.found())
  summary('Programs', 'no: they need CLI11, nlohmann/json, libedit, stb and libwebp')
  subdir_done()
endif

examples_lib = static_library(
  'examples',
  files('common/choose_device.cpp', 'common/image.cpp', 'common/image_formats.cpp'),
  dependencies: [kiln_dep, fmt_dep, stb_dep, webp_dep],
)
examples_dep = declare_dependency(link_with: examples_lib, include_directories: include_directories('.'), dependencies: kiln_dep)

tour = executable('tour', 'tour.cpp', dependencies: examples_dep)
edges = executable('edges', 'edges.cpp', dependencies: examples_dep)
fit = executable('fit', 'fit.cpp', dependencies: examples_dep)
vit = executable(
  'vit',
  'vit/main.cpp',
  dependencies: [examples_dep, fmt_dep, cli_dep],
  override_options: ['optimization=0'],
)
if add_languages('c', native: false, required: false)
  serve = executable('serve', 'serve.c', dependencies: kiln_dep, link_language: 'cpp')
endif
subdir('fashion_mnist')
subdir('finetune')
subdir('generate')
subdir('repl')
subdir('resnet50')
