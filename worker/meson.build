cell_lib = static_library('cell', 'cell/cell.c', 'cell/device_filter.c', dependencies: base)
cell = declare_dependency(link_with: cell_lib, dependencies: base)

worker_lib = static_library('worker',
  'accounts.c', 'admission.c', 'attempt_state.c', 'attempts.c', 'cgroups.c', 'cores.c', 'endings.c',
  'foreign.c', 'gpu_checks.c', 'gpus.c', 'health.c', 'launch.c', 'ledger.c', 'leftovers.c',
  'logs.c', 'loop.c', 'machine.c', 'prober.c', 'registration.c', 'supervisors.c',
  dependencies: [cell, proto, store])
worker = declare_dependency(link_with: worker_lib, dependencies: [cell, proto, store])

supervisor_sources = files(
  'supervisor/descendants.c', 'supervisor/identity.c', 'supervisor/main.c', 'supervisor/meter.c',
  'supervisor/output.c', 'supervisor/start.c', 'supervisor/watch.c', 'supervisor/watchdog.c')
probe_sources = files('probe/main.c', 'probe/nvml.c', 'probe/nvml_library.c', 'probe/topology.c')
