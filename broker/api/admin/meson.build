needs = [broker_service]
broker_api_admin_lib = static_library('broker-api-admin',
  'backup.c', 'reservations.c', 'rules.c', 'usage.c',
  dependencies: needs, kwargs: folder_library)
broker_api_admin = declare_dependency(link_with: broker_api_admin_lib, dependencies: needs)
