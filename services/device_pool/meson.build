services_sources += files(
  'actor.c', 'cancel.c', 'catch_up.c', 'handles.c', 'lock.c', 'members.c', 'opening.c',
  'placement.c', 'pooled.c', 'submit.c', 'task.c', 'transfer.c',
)
