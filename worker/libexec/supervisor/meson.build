needs = [worker_sandbox, threads]
libexec_supervisor_lib = static_library('libexec-supervisor',
  'credentials.c', 'descendants.c', 'freezer.c', 'guest.c', 'inheritance.c', 'input.c', 'job.c',
  'job_socket.c', 'limits.c', 'output.c', 'script.c', 'spawn.c', 'start.c', 'stopwatch.c',
  'terminals.c', 'usage.c', 'watch.c', 'watchdog.c',
  dependencies: needs, kwargs: folder_library)
libexec_supervisor = declare_dependency(link_with: libexec_supervisor_lib, dependencies: needs)
