needs = [worker_sandbox, threads]
libexec_sandbox_lib = static_library('libexec-sandbox',
  'bubblewrap.c', 'folders.c', 'helper.c', 'homes.c', 'init.c', 'network.c', 'relay.c',
  dependencies: needs, kwargs: folder_library)
libexec_sandbox = declare_dependency(link_with: libexec_sandbox_lib, dependencies: needs)
