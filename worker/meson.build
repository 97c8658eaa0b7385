worker_lib = static_library('worker',
  'accounts.c', 'admission.c', 'attempt_state.c', 'attempts.c', 'launch.c', 'ledger.c', 'logs.c',
  'loop.c', 'machine.c', 'nvml.c', 'supervisors.c',
  dependencies: [proto, store])
worker = declare_dependency(link_with: worker_lib, dependencies: [proto, store])

supervisor_sources = files(
  'supervisor/descendants.c', 'supervisor/identity.c', 'supervisor/main.c', 'supervisor/output.c',
  'supervisor/start.c', 'supervisor/watch.c')
