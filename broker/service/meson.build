needs = [broker_filestore]
broker_service_lib = static_library('broker-service',
  'account_checks.c', 'deferred_replies.c', 'disk_space.c', 'effects.c', 'events.c',
  'file_access.c', 'hook_queue.c', 'hooks.c', 'job_access.c', 'job_credentials.c', 'ledger.c',
  'log_relay.c', 'tunnels.c', 'wait_notices.c',
  dependencies: needs, kwargs: folder_library)
broker_service = declare_dependency(link_with: broker_service_lib, dependencies: needs)
