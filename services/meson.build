services_sources = files(
  'batcher.c',
  'pipeline/actor.c',
  'pipeline/callback_actor.c',
  'pipeline/flow.c',
  'pipeline/slot.c',
)
subdir('device_pool')
subdir('patterns')
