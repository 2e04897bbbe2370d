line_server = executable('line_server', 'acceptor.c', 'connection.c', 'http.c', 'main.c',
  'status.c', c_args: strict, dependencies: example_deps)

if not get_option('tests').disabled()
  test('example-health', find_program('python3'), args: [files('test_health.py'), line_server],
    suite: 'examples', timeout: 120)
endif
