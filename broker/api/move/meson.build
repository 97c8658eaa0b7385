needs = [broker_api]
broker_api_move_lib = static_library('broker-api-move',
  'admission.c', 'arrival.c', 'departure.c', 'export.c', 'history.c', 'import.c', 'install.c',
  'requests.c', 'staging.c',
  dependencies: needs, kwargs: folder_library)
broker_api_move = declare_dependency(link_with: broker_api_move_lib, dependencies: needs)
