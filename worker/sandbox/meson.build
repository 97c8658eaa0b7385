needs = [worker_cgroup]
worker_sandbox_lib = static_library('worker-sandbox',
  'namespaces.c', 'private_ipc.c', 'sandbox.c',
  dependencies: needs, kwargs: folder_library)
worker_sandbox = declare_dependency(link_with: worker_sandbox_lib, dependencies: needs)
