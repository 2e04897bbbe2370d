chat = executable('chat', 'acceptor.c', 'factorer.c', 'main.c', 'names.c', 'session.c',
  c_args: strict, dependencies: [example_deps, example_common])
