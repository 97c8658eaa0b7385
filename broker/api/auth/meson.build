needs = [broker_api_move]
broker_api_auth_lib = static_library('broker-api-auth',
  'invitations.c', 'join.c', 'keys.c', 'local_login.c', 'moves.c', 'revoke.c', 'session.c', 'sites.c',
  dependencies: needs, kwargs: folder_library)
broker_api_auth = declare_dependency(link_with: broker_api_auth_lib, dependencies: needs)
