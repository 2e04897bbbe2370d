core_tests += {
  'patterns': {
    'sources': files('await.c', 'drain.c', 'forward.c', 'group.c', 'router.c', 'signals.c',
      '../supervision/tree.c'),
    'library': understudy_dep,
  },
}
