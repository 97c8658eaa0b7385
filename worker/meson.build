subdir('ipc')
subdir('cgroup')
subdir('sandbox')
subdir('node')
subdir('auth')
subdir('exec')
subdir('attempt')
subdir('libexec/gateway')
subdir('libexec/probe')
subdir('libexec/replica')
subdir('libexec/sandbox')
subdir('libexec/stager')
subdir('libexec/supervisor')
subdir('libexec/tunnel')

needs = [worker_attempt]
worker_lib = static_library('worker',
  'enrolment.c', 'follow.c', 'keys.c', 'loop.c', 'registration.c', 'shutdown.c', 'tunnels.c',
  dependencies: needs, kwargs: folder_library)
worker = declare_dependency(link_with: worker_lib, dependencies: needs)
