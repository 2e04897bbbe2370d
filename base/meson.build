base_sources = files(
  'barrier.c',
  'descriptor.c',
  'event_count.c',
  'hash.c',
  'heap.c',
  'log.c',
  'machine.c',
  'options.c',
  'status.c',
  'table.c',
  'thread.c',
  'version.c',
)
