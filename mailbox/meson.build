mailbox_sources = files(
  'batch.c',
  'intake.c',
  'pool.c',
)
