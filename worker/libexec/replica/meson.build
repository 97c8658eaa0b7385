replica_preload = custom_target('replica-preload',
  input: shared_module('preload', 'preload.c', override_options: 'b_sanitize=none'),
  output: 'embedded.h', capture: true, command: [embed, '@INPUT@'])

needs = [proto_tasks]
libexec_replica_lib = static_library('libexec-replica',
  'child.c', 'coprocess.c', 'ids.c', 'lines.c', 'pairing.c', 'threads.c', replica_preload,
  dependencies: needs, kwargs: folder_library)
libexec_replica = declare_dependency(link_with: libexec_replica_lib, dependencies: needs)
