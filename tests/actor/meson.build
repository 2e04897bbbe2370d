core_tests += {
  'actor': {
    'sources': files('bounds.c', 'deaths.c', 'descriptors.c', 'life.c', 'mail.c', 'misuse.c',
      'requests.c', 'scheduling.c', 'shutdown.c', 'timers.c'),
    'library': understudy_dep,
  },
  'invariants': {'sources': files('invariants.c'), 'library': internals_dep},
  'log': {'sources': files('log.c'), 'library': internals_dep},
  'slots': {'sources': files('drift.c', 'slots.c'), 'library': internals_dep},
  'scheduler': {
    'sources': files('homes.c', 'spawn_stack.c'),
    'library': internals_dep,
  },
}
