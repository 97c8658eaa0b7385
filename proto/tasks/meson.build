has_xdp = libbpf.found() and libxdp.found()
needs = [proto_auth] + (has_xdp ? [libbpf, libxdp] : [])
proto_tasks_lib = static_library('proto-tasks',
  'access_token.c', 'datagram.c', 'framer.c', 'listener.c', 'poller.c', 'reliable_udp.c', 'ring.c',
  'server.c', 'socket_stream.c', 'udp_bind.c', 'udp_port.c',
  has_xdp ? ['xdp.c', 'xdp_filter.c'] : 'xdp_absent.c',
  dependencies: needs, kwargs: folder_library)
proto_tasks = declare_dependency(link_with: proto_tasks_lib, dependencies: needs)
