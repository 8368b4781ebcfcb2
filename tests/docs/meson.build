test(
  'snippets',
  find_program('python3'),
  suite: 'docs',
  args: ['-B', files('test_snippets.py'), cpp.cmd_array()],
  timeout: 300,
)

test('links', find_program('python3'), suite: 'docs', args: ['-B', files('test_links.py')])

test(
  'the page of operations',
  executable('operations-page', 'operations_page.cpp', dependencies: kiln_dep, override_options: test_options),
  suite: 'docs',
  args: files('../../docs/operations.md'),
)
