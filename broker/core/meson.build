subdir('search')
subdir('model')
subdir('queue')
subdir('fit')
subdir('jobs')
subdir('schedule')
subdir('explain')

needs = [core_explain]
core_lib = static_library('core',
  'admin.c', 'control.c', 'core.c', 'node_events.c', 'node_outcomes.c', 'query.c', 'query_jobs.c',
  'query_nodes.c', 'query_waiting.c', 'reconcile.c', 'restore.c', 'submit.c',
  dependencies: needs, kwargs: folder_library)
core = declare_dependency(link_with: core_lib, dependencies: needs)
