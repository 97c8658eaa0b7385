store_lib = static_library('store', 'broker_tables.c', 'discovery.c', 'journal.c', 'key.c', 'store.c',
  dependencies: [types, lmdb, sodium])
store = declare_dependency(link_with: store_lib, dependencies: [types, lmdb, sodium])
