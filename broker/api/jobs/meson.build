needs = [broker_api]
broker_api_jobs_lib = static_library('broker-api-jobs',
  'control.c', 'dependencies.c', 'endings.c', 'files.c', 'logs.c', 'query.c', 'queue_snapshot.c',
  'requeue.c', 'services.c', 'submit.c', 'tunnels.c', 'wait.c', 'watch.c',
  dependencies: needs, kwargs: folder_library)
broker_api_jobs = declare_dependency(link_with: broker_api_jobs_lib, dependencies: needs)
