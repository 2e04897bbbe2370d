# Programs built with the headers of release 0.1.0 alone, and run on today's libraries.
released_headers = include_directories('0.1.0/include')
released_needs = [worker]
foreach name : ['kernels', 'operations']
  released_needs += shared_module(name, name + '.c', name_prefix: '', c_args: '-fno-sanitize=all',
    include_directories: released_headers)
endforeach

released_sources = ['rig.c', '../support/check.c', '../support/no_diffs.c',
  '../support/sanitizers.c', '../gpu/rig/files.c', 'actors.c', 'devices.c']
released_libraries = [library]
if nats.found()
  released_sources += ['wire.c', '../cluster/server.c', import('fs').copyfile('0.1.0/messages.txt')]
  released_libraries += cluster_library
endif
test('released',
  executable('test-released', released_sources, c_args: ['-Wno-unused-parameter', unoptimised],
    include_directories: [released_headers, test_headers, '../..'], link_with: released_libraries,
    dependencies: [criterion, threads, nats]),
  args: criterion_args, depends: released_needs, timeout: test_timeout)

released_snapshot = executable('snapshot', 'snapshot.c', c_args: '-Wno-unused-parameter',
  include_directories: released_headers, link_with: library)
if with_programs and get_option('b_sanitize') != 'thread'
  test('released-names', find_program('names'), args: meson.project_build_root(),
    depends: [released_snapshot, search, search_parts, neighbours, neighbours_parts,
              benchmark_targets],
    timeout: test_timeout)
endif
