needs = [proto_model]
core_model_lib = static_library('core-model',
  'candidates.c', 'capacity.c', 'cluster.c', 'group_index.c', 'job.c', 'job_index.c',
  'measured_time.c', 'membership.c', 'node_headroom.c', 'request.c', 'rules.c', 'run.c',
  'run_times.c', 'sites.c',
  dependencies: needs, kwargs: folder_library)
core_model = declare_dependency(link_with: core_model_lib, dependencies: needs)
