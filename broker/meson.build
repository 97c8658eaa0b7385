subdir('core')
subdir('config')
subdir('db')
subdir('net')
subdir('filestore')
subdir('service')
subdir('api')

needs = [broker_api_auth, broker_api_jobs, broker_api_nodes, broker_api_admin]
broker_lib = static_library('broker',
  'bulk.c', 'loop.c', 'receive_site.c', 'recover.c', 'routes.c', 'search_thread.c',
  dependencies: needs, kwargs: folder_library)
broker = declare_dependency(link_with: broker_lib, dependencies: needs)
