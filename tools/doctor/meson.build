needs = [worker_node, worker_sandbox, tools_client, tools_print, tools_daemons]
tools_doctor_lib = static_library('tools-doctor',
  'disk.c', 'findings.c', 'folders.c', 'grid.c', 'keys.c', 'node.c', 'sandbox.c', 'sealing.c',
  dependencies: needs, kwargs: folder_library)
tools_doctor = declare_dependency(link_with: tools_doctor_lib, dependencies: needs)
