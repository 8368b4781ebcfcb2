test(
  'snippets',
  find_program('python3'),
  suite: 'docs',
  args: ['-B', files('test_snippets.py'), cpp.cmd_array()],
  timeout: 300,
)
