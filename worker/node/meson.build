needs = [worker_cgroup]
worker_node_lib = static_library('worker-node',
  'cores.c', 'foreign_use.c', 'gpu_choice.c', 'gpus.c', 'linger.c', 'machine.c', 'probe_client.c',
  dependencies: needs, kwargs: folder_library)
worker_node = declare_dependency(link_with: worker_node_lib, dependencies: needs)
