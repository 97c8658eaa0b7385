needs = [proto_files, broker_net, threads]
broker_filestore_lib = static_library('broker-filestore',
  'bucket.c', 'filestore.c', 'quota.c', 'tasks.c',
  dependencies: needs, kwargs: folder_library)
broker_filestore = declare_dependency(link_with: broker_filestore_lib, dependencies: needs)
