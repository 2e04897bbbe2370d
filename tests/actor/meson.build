core_tests += {
  'actor': {
    'sources': files('bounds.c', 'deaths.c', 'descriptors.c', 'life.c', 'mail.c', 'misuse.c',
      'requests.c', 'scheduling.c', 'shutdown.c', 'timers.c'),
    'library': through_api,
  },
  'invariants': {'sources': files('invariants.c'), 'library': from_inside},
  'log': {'sources': files('log.c'), 'library': from_inside},
  'slots': {'sources': files('drift.c', 'slots.c'), 'library': from_inside},
  'scheduler': {
    'sources': files('homes.c', 'spawn_stack.c'),
    'library': from_inside,
  },
}
