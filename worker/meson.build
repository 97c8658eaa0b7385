cell_lib = static_library('cell', 'cell/cell.c', 'cell/device_filter.c', 'cell/gauges.c',
  'cell/hierarchy.c',
  'sandbox/namespaces.c', 'sandbox/sandbox.c', dependencies: base)
cell = declare_dependency(link_with: cell_lib, dependencies: base)

worker_lib = static_library('worker',
  'acceptance.c', 'account_map.c', 'accounts.c', 'admission.c', 'attempt_state.c', 'attempts.c',
  'cgroups.c', 'cores.c', 'departure.c', 'endings.c', 'environment.c', 'foreign.c', 'gateways.c',
  'gpu_checks.c', 'gpu_choice.c', 'gpus.c', 'guests.c', 'health.c', 'knocks.c', 'launch.c',
  'ledger.c', 'leftovers.c', 'lingering.c', 'logs.c', 'loop.c', 'machine.c', 'prober.c',
  'registration.c', 'reports.c', 'sandboxes.c', 'stage_order.c', 'stage_room.c', 'stager/room.c',
  'stager/scratch.c', 'stages.c', 'supervisors.c',
  dependencies: [cell, parcels, store, tasks])
worker = declare_dependency(link_with: worker_lib, dependencies: [cell, parcels, store, tasks])

supervisor_sources = files(
  'supervisor/counter.c', 'supervisor/descendants.c', 'supervisor/door.c', 'supervisor/freezer.c',
  'supervisor/guest.c', 'supervisor/identity.c', 'supervisor/inheritance.c', 'supervisor/input.c',
  'supervisor/ipc.c', 'supervisor/limits.c', 'supervisor/main.c', 'supervisor/meter.c',
  'supervisor/output.c', 'supervisor/script.c', 'supervisor/start.c', 'supervisor/stopwatch.c',
  'supervisor/watch.c', 'supervisor/watchdog.c')
stager_sources = files(
  'stager/in.c', 'stager/kept.c', 'stager/main.c', 'stager/out.c', 'stager/outputs.c',
  'stager/stage.c', 'stager/tidy.c')
probe_sources = files('probe/main.c', 'probe/nvml.c', 'probe/nvml_library.c', 'probe/topology.c')
sandbox_sources = files(
  'sandbox/bubblewrap.c', 'sandbox/folders.c', 'sandbox/helper.c', 'sandbox/homes.c',
  'sandbox/init.c', 'sandbox/main.c', 'sandbox/network.c', 'sandbox/relay.c', 'stager/scratch.c')
porter_sources = files('porter/main.c', 'porter/passage.c')
replica_sources = files(
  'replica/child.c', 'replica/coprocess.c', 'replica/ids.c', 'replica/lines.c', 'replica/main.c',
  'replica/pairing.c', 'replica/threads.c')
replica_sources += custom_target('replica-preload',
  input: shared_module('preload', 'replica/preload.c', override_options: 'b_sanitize=none'),
  output: 'embedded.h', capture: true, command: [find_program('../tools/web/embed'), '@INPUT@'])
