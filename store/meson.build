store_lib = static_library('store',
  'backup.c', 'broker_tables.c', 'commit.c', 'discovery.c', 'journal.c', 'key.c', 'records.c',
  'room.c', 'snapshot.c', 'store.c',
  dependencies: [types, lmdb, sodium])
store = declare_dependency(link_with: store_lib, dependencies: [types, lmdb, sodium])
