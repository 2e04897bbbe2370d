core_tests += {
  'supervision': {
    'sources': files('control.c', 'incarnations.c', 'leaving.c', 'model.c', 'order.c',
      'property.c', 'restarts.c', 'scarcity.c', 'tree.c'),
    'library': understudy_dep,
  },
  'budget': {'sources': files('budget.c'), 'library': internals_dep},
}
