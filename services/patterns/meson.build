services_sources += files('gather.c', 'group.c', 'router.c', 'signals.c')
