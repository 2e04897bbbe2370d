links_jemalloc = get_option('b_sanitize') == 'none' and dependency('jemalloc', required: false).found()
core_tests += {'base': {
  'sources': files('containers.c', 'heap.c', 'machine.c', 'status.c', 'thread.c'),
  'library': from_inside,
  'c_args': '-DLINKS_JEMALLOC=@0@'.format(links_jemalloc.to_int()),
}}
