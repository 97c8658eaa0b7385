needs = [proto_net, broker_db]
broker_net_lib = static_library('broker-net',
  'buffer_limits.c', 'listener.c', 'rate_limit.c', 'session.c',
  dependencies: needs, kwargs: folder_library)
broker_net = declare_dependency(link_with: broker_net_lib, dependencies: needs)
