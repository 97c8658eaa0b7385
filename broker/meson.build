subdir('core')

broker_lib = static_library('broker',
  'allowance.c', 'backlog.c', 'backups.c', 'check.c', 'config.c', 'disk.c', 'effects.c', 'jobs.c',
  'listener.c', 'listings.c', 'log_relay.c', 'loop.c', 'members.c', 'nodes.c', 'prune.c',
  'recall.c', 'recover.c', 'restore.c', 'routes.c', 'session.c', 'submissions.c', 'waiters.c',
  dependencies: [core, inih, proto, store])
broker = declare_dependency(link_with: broker_lib, dependencies: [core, inih, proto, store])
