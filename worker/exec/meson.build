needs = [store, worker_auth, worker_node]
worker_exec_lib = static_library('worker-exec',
  'attempt_store.c', 'environment.c', 'gateway_client.c', 'launch_spec.c', 'logs.c', 'orphans.c',
  'supervisor_pool.c',
  dependencies: needs, kwargs: folder_library)
worker_exec = declare_dependency(link_with: worker_exec_lib, dependencies: needs)
