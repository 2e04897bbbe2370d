line_server = executable('line_server', 'acceptor.c', 'connection.c', 'http.c', 'main.c',
  'status.c', c_args: strict, dependencies: example_deps)
