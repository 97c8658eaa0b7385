# Only libzmq's headers are named here, because `gpool` links its own copy of the library.
needs = [proto_auth, zmq_headers]
proto_net_lib = static_library('proto-net',
  'catch_up.c', 'connection.c', 'envelope.c', 'join.c', 'key_change.c', 'key_sync.c',
  'site_pipe.c', 'tunnel.c',
  dependencies: needs, kwargs: folder_library)
proto_net = declare_dependency(link_with: proto_net_lib, dependencies: needs)

sodium_malloc = files('sodium_malloc.c')
