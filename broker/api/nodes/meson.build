needs = [broker_service]
broker_api_nodes_lib = static_library('broker-api-nodes',
  'query.c', 'reconcile.c', 'workers.c',
  dependencies: needs, kwargs: folder_library)
broker_api_nodes = declare_dependency(link_with: broker_api_nodes_lib, dependencies: needs)
