subdir('core')

broker_lib = static_library('broker',
  'config.c', 'effects.c', 'jobs.c', 'listener.c', 'log_relay.c', 'loop.c', 'members.c', 'nodes.c',
  'recover.c', 'routes.c', 'session.c', 'submissions.c', 'waiters.c',
  dependencies: [core, inih, proto, store])
broker = declare_dependency(link_with: broker_lib, dependencies: [core, inih, proto, store])
