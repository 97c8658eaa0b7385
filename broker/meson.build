subdir('core')

# The simulator reads the same file of rules.
config_lib = static_library('config',
  'aliases.c', 'config.c', 'ini_file.c', 'setting_values.c', 'settings.c',
  dependencies: [core, inih])
config = declare_dependency(link_with: config_lib, dependencies: [core, inih])

broker_needs = [config, parcels, proto, store, threads]
broker_lib = static_library('broker',
  'account_checks.c', 'allowance.c', 'backlog.c', 'backups.c', 'bookings.c', 'books.c',
  'bulletin.c', 'charters.c', 'check.c', 'controls.c', 'dependencies.c', 'depot.c', 'depot_room.c',
  'depot_shelves.c', 'depot_stock.c', 'deputies.c', 'describer.c', 'digests.c', 'disk.c',
  'effects.c', 'expulsions.c', 'files.c', 'hook_queue.c', 'hooks.c', 'house_rules.c', 'intake.c',
  'invitations.c', 'job_access.c', 'jobs.c', 'joining.c', 'listener.c', 'listings.c',
  'local_door.c', 'log_relay.c', 'loop.c', 'members.c', 'nodes.c', 'notices.c', 'prune.c',
  'recall.c', 'recover.c', 'requeues.c', 'restore.c', 'routes.c', 'searcher.c', 'services.c',
  'session.c', 'standings.c', 'state_folder.c', 'submissions.c', 'tunnels.c', 'usage.c',
  'waiters.c',
  dependencies: broker_needs)
broker = declare_dependency(link_with: broker_lib, dependencies: broker_needs)
