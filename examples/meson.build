example_deps = [understudy_dep, jemalloc]

hello = executable('hello', 'hello.c', c_args: strict, dependencies: example_deps)
tree = executable('tree', 'tree.c', c_args: strict, dependencies: example_deps)
subdir('line_server')

if not get_option('tests').disabled()
  foreach name, program : {'Hello': hello, 'Tree': tree, 'LineServer': line_server,
                           'Status': line_server}
    test('example-' + name.to_lower(), find_program('python3'),
      args: [files('test_examples.py'), program, name], suite: 'examples', timeout: 120)
  endforeach
endif

# A `host` module is built twice, with these ends to its name. No sanitizer may catch the faults that
# the kernels make on purpose.
host_builds = {
  '': declare_dependency(compile_args: '-fno-sanitize=all', include_directories: public_headers),
  '-guarded': host_guard_dep,
}

example_common = declare_dependency(include_directories: include_directories('.'),
  link_with: static_library('example-common', 'common/arguments.c', 'common/console.c',
    'common/file.c', c_args: strict, include_directories: public_headers))

subdir('chat')
subdir('conversations')
subdir('evaluate')
subdir('neighbours')
subdir('search')
subdir('stream')
if nats.found()
  subdir('cluster')
endif
