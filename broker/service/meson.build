needs = [broker_config, broker_filestore]
broker_service_lib = static_library('broker-service',
  'account_checks.c', 'backups.c', 'deferred_replies.c', 'disconnect.c', 'disk_space.c',
  'effects.c', 'events.c', 'files.c', 'hook_queue.c', 'hooks.c', 'job_credentials.c', 'job_info.c',
  'ledger.c', 'loans.c', 'nodes.c', 'reservations.c', 'revocation.c', 'site_policies.c',
  'sealing_keys.c', 'site_rules.c',
  dependencies: needs, kwargs: folder_library)
broker_service = declare_dependency(link_with: broker_service_lib, dependencies: needs)
