# Programs that the benchmarks and the system tests start.
executable('bare-spawn', 'bench/bare_spawn.c')
executable('task-peers', 'bench/task_peers.c', dependencies: [base, zmq])
executable('stamp', 'bench/stamp.c')
executable('fickle-executor', 'standin/fickle_executor.c', link_with: libgpool,
  include_directories: root)
executable('fleet', 'bench/fleet.c', 'bench/crowd.c', dependencies: [proto_net, zmq])
executable('flood', 'bench/flood.c', 'bench/crowd.c', dependencies: [tools_client, zmq])
executable('find-gpus', 'bench/find_gpus.c', dependencies: [tools_client, zmq])

# Stand-ins for NVIDIA's library, and libraries that tests preload to fake a fault.
shared_library('nvidia-ml', 'standin/nvml.c', soversion: '1')
shared_library('network-disk', 'standin/network_disk.c')
shared_library('other-machine', 'standin/other_machine.c', override_options: 'b_sanitize=none')
shared_library('slow-disk', 'standin/slow_disk.c')
shared_library('broken-disk', 'standin/broken_disk.c')
shared_library('strict-yama', 'standin/strict_yama.c', override_options: 'b_sanitize=none')
shared_library('late-switches', 'standin/late_switches.c', override_options: 'b_sanitize=none')
shared_library('thread-watch', 'standin/thread_watch.c', override_options: 'b_sanitize=none')

test('unit', executable('unit-tests',
  'unit/main.c', 'unit/sim.c', 'unit/test_attempt_state.c', 'unit/test_availability.c',
  'unit/test_base.c', 'unit/test_client.c', 'unit/test_dependencies.c', 'unit/test_faults.c',
  'unit/test_files.c', 'unit/test_reliable_udp.c', 'unit/test_forecasts.c', 'unit/test_headroom.c',
  'unit/test_launch_spec.c', 'unit/test_ledger.c',
  'unit/test_lending.c', 'unit/test_minmin.c', 'unit/test_plans.c',
  'unit/test_names.c',
  'unit/test_policies.c', 'unit/test_proto.c', 'unit/test_rule_properties.c',
  'unit/test_rules_text.c',
  'unit/test_schedule.c', 'unit/test_schedule_properties.c', 'unit/test_sealing.c', 'unit/test_search.c',
  'unit/test_signals.c', 'unit/test_slurm.c', 'unit/test_store.c', 'unit/test_tasks.c',
  'unit/test_rule_sites.c', 'unit/test_rule_sites_properties.c', 'unit/test_site_isolation.c',
  'unit/test_terms.c',
  dependencies: [broker_db, core, dependency('criterion'),
                 tools_jobspec, tools_sim, tools_tasks, worker, zmq]),
  timeout: 300)

# The simulation defines its own clock, network and store. The linker then has no need for the real
# ones, and does not take them from the static libraries. Where it needs the rest of a file, it
# has the linker redirect the calls of single functions.
redirections = []
foreach function : ['channel_queue', 'disk_space_at', 'file_read', 'file_write', 'folder_each',
                    'keys_ask', 'path_exists', 'spawn_find_program', 'spawn_program', 'syscall']
  redirections += '-Wl,--wrap=' + function
endforeach
executable('simulate',
  'simulation/calls.c', 'simulation/checks.c', 'simulation/crypto.c', 'simulation/disk.c',
  'simulation/dispatches.c', 'simulation/faults.c', 'simulation/filestore.c', 'simulation/grid.c',
  'simulation/host.c', 'simulation/jobs.c', 'simulation/ledgers.c', 'simulation/machine.c',
  'simulation/main.c', 'simulation/network.c', 'simulation/operators.c', 'simulation/recovery.c',
  'simulation/rules.c', 'simulation/runtime.c', 'simulation/secrets.c', 'simulation/setup.c',
  'simulation/stagers.c', 'simulation/supervisors.c', 'simulation/users.c',
  'standin/memory_store.c',
  link_args: redirections, dependencies: [broker, worker])

# The protocol's schema, with which tests/system/peer.py builds and parses messages.
custom_target('python-schema',
  input: schema_files,
  output: 'schema.descriptors',
  command: [find_program('protoc'), '--proto_path=@SOURCE_ROOT@', '--descriptor_set_out=@OUTPUT@',
            '@INPUT@'],
  build_by_default: true)

# This lists sources instead of libraries, since the thread sanitizer must instrument all the code.
executable('ring-race', 'race/ring_race.c', '../proto/tasks/poller.c', '../proto/tasks/ring.c',
  '../base/alloc.c', '../base/buffer.c', '../base/clock.c', '../base/error.c', '../base/os/files.c',
  '../base/log.c', '../base/text.c',
  include_directories: root, dependencies: threads, override_options: 'b_sanitize=none',
  c_args: '-fsanitize=thread', link_args: '-fsanitize=thread')
# Compile and lint the fallback for builds without libxdp, even where libxdp is present.
static_library('xdp-absent', '../proto/tasks/xdp_absent.c', dependencies: proto_tasks)
# Compile and lint the example. The tests also build it against the installed library.
static_library('example', '../examples/squares.c', include_directories: '../tools/lib')
