core_tests += {
  'supervision': {
    'sources': files('control.c', 'incarnations.c', 'leaving.c', 'model.c', 'order.c',
      'property.c', 'restarts.c', 'scarcity.c', 'tree.c'),
    'library': through_api,
  },
  'budget': {'sources': files('budget.c'), 'library': from_inside},
}
