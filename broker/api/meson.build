needs = [broker_service]
broker_api_lib = static_library('broker-api',
  'availability.c', 'job_access.c', 'ledger_pages.c', 'request.c', 'usage_pages.c',
  dependencies: needs, kwargs: folder_library)
broker_api = declare_dependency(link_with: broker_api_lib, dependencies: needs)

subdir('move')
subdir('auth')
subdir('jobs')
subdir('nodes')
subdir('admin')
