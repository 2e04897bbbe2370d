supervision_sources = files(
  'budget.c', 'settings.c',
  'waiters.c', 'children.c', 'listing.c', 'requests.c',
  'supervisor.c', 'calls.c',
)
