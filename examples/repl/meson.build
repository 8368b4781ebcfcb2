repl_bindings = files(
  'bindings/autograd.cpp',
  'bindings/containers.cpp',
  'bindings/copies.cpp',
  'bindings/creation.cpp',
  'bindings/data.cpp',
  'bindings/files.cpp',
  'bindings/function_layers.cpp',
  'bindings/fusion.cpp',
  'bindings/graphs.cpp',
  'bindings/hooks.cpp',
  'bindings/layers.cpp',
  'bindings/mixed_precision.cpp',
  'bindings/models.cpp',
  'bindings/module_methods.cpp',
  'bindings/module_object.cpp',
  'bindings/module_state.cpp',
  'bindings/nn_utils.cpp',
  'bindings/optimizers.cpp',
  'bindings/random.cpp',
  'bindings/recurrent.cpp',
  'bindings/runtime.cpp',
  'bindings/schedulers.cpp',
  'bindings/tensor.cpp',
  'bindings/tensor_types.cpp',
  'bindings/transformers.cpp',
)

repl_builtins = files(
  'builtins/containers.cpp',
  'builtins/general.cpp',
  'builtins/grad_modes.cpp',
  'builtins/iterables.cpp',
  'builtins/math.cpp',
  'builtins/strings.cpp',
)

repl_language = files(
  'assignment.cpp',
  'attributes.cpp',
  'binding.cpp',
  'classes.cpp',
  'commands.cpp',
  'completion.cpp',
  'comprehensions.cpp',
  'dicts.cpp',
  'errors.cpp',
  'expressions.cpp',
  'format.cpp',
  'format_fields.cpp',
  'format_layout.cpp',
  'format_percent.cpp',
  'interpreter.cpp',
  'iteration.cpp',
  'json.cpp',
  'lexer.cpp',
  'library.cpp',
  'logical_line.cpp',
  'numbers.cpp',
  'omissions.cpp',
  'operators.cpp',
  'parse_atoms.cpp',
  'parse_expressions.cpp',
  'parse_statements.cpp',
  'parser.cpp',
  'rehearsal.cpp',
  'repr.cpp',
  'session.cpp',
  'signature.cpp',
  'statements.cpp',
  'string_literal.cpp',
  'subscript.cpp',
  'text.cpp',
  'value.cpp',
)

# The work is in the kernels, so a quick build matters more here than a fast interpreter. Most of a small
# file's compile time is standard headers, which a unity build reads once for several files.
repl_deps = [kiln_dep, fmt_dep, json_dep]
repl_optimization = get_option('optimization') == '0' ? '0' : 'g'
repl_libs = [
  static_library('repl', repl_language + repl_builtins, dependencies: repl_deps, override_options: ['optimization=' + repl_optimization, 'unity=on', 'unity_size=10']),
  static_library('repl-bindings', repl_bindings, dependencies: repl_deps, cpp_args: '-DKILN_REPL_VERSION="@0@"'.format(meson.project_version()), cpp_pch: '../../src/pch/precompiled.h', override_options: ['optimization=0', 'unity=off']),
]

# Nothing refers to a family of bindings, so the linker has to be told to keep them.
repl_dep = declare_dependency(
  link_whole: repl_libs,
  include_directories: include_directories('.'),
  dependencies: repl_deps,
)

kiln_repl = executable(
  'kiln-repl',
  files('main.cpp', 'terminal.cpp'),
  dependencies: [repl_dep, examples_dep, cli_dep, edit_dep],
  override_options: ['optimization=0'],
  install: true,
  install_rpath: program_rpath,
)
