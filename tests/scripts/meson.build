test('scripts', find_program('python3'), suite: 'scripts', args: ['-B', files('test_scripts.py')], timeout: 120)
