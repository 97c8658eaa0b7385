needs = [worker_sandbox]
libexec_tunnel_lib = static_library('libexec-tunnel',
  'task_route.c',
  dependencies: needs, kwargs: folder_library)
libexec_tunnel = declare_dependency(link_with: libexec_tunnel_lib, dependencies: needs)
