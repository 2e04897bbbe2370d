services_sources = files(
  'admission.c',
  'batcher/actor.c',
  'batcher/queue.c',
  'batcher/report.c',
  'pipeline/actor.c',
  'pipeline/callback_actor.c',
  'pipeline/flow.c',
  'pipeline/slot.c',
)
subdir('device_pool')
subdir('patterns')
