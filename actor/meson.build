# From the lowest layer to the highest.
actor_sources = files(
  'core/attachment.c', 'core/cache.c', 'core/component.c', 'core/registry.c', 'core/run_queue.c',
  'core/thread.c', 'core/trace.c',
  'scheduler/balance.c', 'scheduler/collect.c', 'scheduler/idle.c', 'scheduler/migration.c',
  'scheduler/outbox.c', 'scheduler/pinned.c', 'scheduler/route.c', 'scheduler/scheduler.c',
  'scheduler/tenure.c', 'scheduler/visit.c',
  'message/envelope.c',
  'ticket/monitor.c', 'ticket/reactor.c', 'ticket/release.c', 'ticket/ticket.c', 'ticket/timer.c',
  'lifecycle/child.c', 'lifecycle/dead_letter.c', 'lifecycle/deferral.c', 'lifecycle/life.c',
  'lifecycle/link.c',
  'run/deliver.c', 'run/maintenance.c', 'run/stepper.c', 'run/threads.c', 'run/turn.c',
  'api/ask.c', 'api/blocking.c', 'api/handler.c', 'api/inbox.c', 'api/send.c', 'api/shutdown.c',
  'api/spawn.c', 'api/system.c', 'api/tickets.c',
  'api/request.c', 'api/testing.c',
)
