needs = [worker_ipc]
worker_cgroup_lib = static_library('worker-cgroup',
  'device_filter.c', 'hierarchy.c', 'job_cgroup.c', 'subtree.c', 'usage_files.c',
  dependencies: needs, kwargs: folder_library)
worker_cgroup = declare_dependency(link_with: worker_cgroup_lib, dependencies: needs)
