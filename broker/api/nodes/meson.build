needs = [broker_api]
broker_api_nodes_lib = static_library('broker-api-nodes',
  'control.c', 'outcomes.c', 'query.c', 'reconcile.c', 'workers.c',
  dependencies: needs, kwargs: folder_library)
broker_api_nodes = declare_dependency(link_with: broker_api_nodes_lib, dependencies: needs)
