subdir('core')

broker_lib = static_library('broker',
  'allowance.c', 'backlog.c', 'backups.c', 'books.c', 'check.c', 'config.c', 'controls.c',
  'dependencies.c', 'disk.c', 'effects.c', 'house_rules.c', 'jobs.c', 'listener.c', 'listings.c',
  'log_relay.c', 'loop.c', 'members.c', 'nodes.c', 'prune.c', 'recall.c', 'recover.c', 'restore.c',
  'routes.c', 'session.c', 'setting_values.c', 'settings.c', 'submissions.c', 'usage.c',
  'waiters.c',
  dependencies: [core, inih, proto, store])
broker = declare_dependency(link_with: broker_lib, dependencies: [core, inih, proto, store])
