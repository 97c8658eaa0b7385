needs = [base_parse]
base_os_lib = static_library('base-os',
  'abstract_socket.c', 'address.c', 'daemon.c', 'fd_passing.c', 'files.c', 'folder_stamp.c',
  'kill.c', 'loopback.c', 'privileges.c', 'process.c', 'procfs.c', 'spawn.c',
  'standard_streams.c', 'thread_waits.c',
  dependencies: needs, kwargs: folder_library)
base_os = declare_dependency(link_with: base_os_lib, dependencies: needs)
