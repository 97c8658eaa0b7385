needs = [proto_auth, store, core]
broker_db_lib = static_library('broker-db',
  'check.c', 'imported.c', 'ledger.c', 'members.c', 'meta.c', 'migrate.c', 'prune.c',
  'reported_jobs.c', 'restart_index.c', 'restore.c', 'state_folder.c', 'stored_rules.c',
  'submissions.c',
  dependencies: needs, kwargs: folder_library)
broker_db = declare_dependency(link_with: broker_db_lib, dependencies: needs)
