base_sources = files(
  'clock.c',
  'event_count.c',
  'hash.c',
  'heap.c',
  'log.c',
  'machine.c',
  'options.c',
  'restartable.c',
  'status.c',
  'table.c',
  'thread.c',
  'version.c',
)
