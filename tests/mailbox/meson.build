core_tests += {
  'mailbox': {'sources': files('intake.c', 'mailbox.c', 'pool.c'), 'library': from_inside},
}
