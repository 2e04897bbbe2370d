supervision_sources = files(
  'budget.c', 'settings.c', 'start_queue.c',
  'waiters.c', 'children.c', 'listing.c', 'requests.c',
  'supervisor.c', 'calls.c',
)
