needs = [proto_files, proto_tasks]
worker_ipc_lib = static_library('worker-ipc',
  'disk_space.c', 'scratch.c', 'supervisor.c',
  dependencies: needs, kwargs: folder_library)
worker_ipc = declare_dependency(link_with: worker_ipc_lib, dependencies: needs)
