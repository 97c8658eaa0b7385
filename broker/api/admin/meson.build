needs = [broker_api_move]
broker_api_admin_lib = static_library('broker-api-admin',
  'backup.c', 'ledger.c', 'quotes.c', 'reload.c', 'reservations.c', 'rule_warnings.c',
  'rules.c', 'usage.c', 'users.c',
  dependencies: needs, kwargs: folder_library)
broker_api_admin = declare_dependency(link_with: broker_api_admin_lib, dependencies: needs)
