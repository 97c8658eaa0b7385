needs = [base_os, proto_model, lmdb, sodium]
store_lib = static_library('store',
  'backup.c', 'broker_tables.c', 'commit.c', 'discovery.c', 'journal.c', 'key.c', 'open.c',
  'preallocate.c', 'records.c', 'snapshot.c', 'store.c',
  dependencies: needs, kwargs: folder_library)
store = declare_dependency(link_with: store_lib, dependencies: needs)
