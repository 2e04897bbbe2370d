core_tests += {
  'mailbox': {'sources': files('intake.c', 'mailbox.c', 'pool.c'), 'library': internals_dep},
}
