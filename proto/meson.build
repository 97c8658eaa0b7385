schema_files = files('identity.proto', 'job.proto', 'probe.proto', 'records.proto', 'wire.proto')
schema = custom_target('schema',
  input: schema_files,
  output: ['identity.pb-c.h', 'job.pb-c.h', 'probe.pb-c.h', 'records.pb-c.h', 'wire.pb-c.h',
           'identity.pb-c.c', 'job.pb-c.c', 'probe.pb-c.c', 'records.pb-c.c', 'wire.pb-c.c'],
  command: [find_program('protoc-c'), '--proto_path=@SOURCE_ROOT@', '--c_out=@BUILD_ROOT@',
            '@INPUT@'])
schema_headers = [schema[0], schema[1], schema[2], schema[3], schema[4]]

# The message types and their rules, which need neither sockets nor cryptography.
types_lib = static_library('types', schema, 'bill.c', 'codec.c', 'inventory.c',
  'job_checks.c', 'job_spec.c', 'loan.c',
  dependencies: [base, protobuf_c])
types = declare_dependency(link_with: types_lib, sources: schema_headers,
  dependencies: [base, protobuf_c])

proto_lib = static_library('proto',
  'certificate.c', 'charter.c', 'deputy.c', 'envelope.c', 'job_request.c', 'keys.c', 'link.c',
  'member.c', 'merkle.c', 'token.c', 'tunnel.c',
  dependencies: [types, sodium, zmq_headers])
# Each program adds its own libzmq: see tools/meson.build.
proto = declare_dependency(link_with: proto_lib, dependencies: [types, sodium, zmq_headers])

handshake_memory = files('handshake_memory.c')

parcels_lib = static_library('parcels',
  'files/chunks.c', 'files/copy_mark.c', 'files/download.c', 'files/pack.c', 'files/paths.c',
  'files/paths_request.c', 'files/shelf.c', 'files/transfer.c', 'files/unpack.c', 'files/upload.c',
  'files/walk.c', 'files/whereabouts.c',
  dependencies: [proto, zstd])
parcels = declare_dependency(link_with: parcels_lib, dependencies: [proto, zstd])

has_xdp = libbpf.found() and libxdp.found()
tasks_needs = [proto] + (has_xdp ? [libbpf, libxdp] : [])
tasks_lib = static_library('tasks',
  'tasks/datagram.c', 'tasks/desk.c', 'tasks/dock.c', 'tasks/flow.c', 'tasks/framer.c',
  'tasks/grant.c', 'tasks/poller.c', 'tasks/port.c', 'tasks/port_bind.c', 'tasks/ring.c',
  'tasks/socket.c', has_xdp ? ['tasks/xdp.c', 'tasks/xdp_filter.c'] : 'tasks/xdp_absent.c',
  dependencies: tasks_needs)
tasks = declare_dependency(link_with: tasks_lib, dependencies: tasks_needs)
