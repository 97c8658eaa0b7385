client_lib = static_library('client',
  'client/array.c', 'client/brief.c', 'client/client.c', 'client/credential.c',
  'client/directives.c', 'client/draft.c', 'client/exports.c', 'client/fetch_folder.c',
  'client/git_ignores.c', 'client/job_command.c', 'client/job_flags.c', 'client/job_options.c',
  'client/job_sites.c', 'client/job_size.c', 'client/knock.c', 'client/listing.c',
  'client/loan_zone.c', 'client/merge.c', 'client/node_order.c', 'client/output_lists.c',
  'client/output_wait.c', 'client/outputs.c', 'client/pasted.c', 'client/progress.c',
  'client/receipts.c', 'client/script_kinds.c', 'client/script_warnings.c', 'client/secrets.c',
  'client/sent_paths.c', 'client/sites.c', 'client/slurm_forms.c', 'client/snapshot.c',
  'client/standings.c', 'client/subcommand.c', 'client/system_tools.c', 'client/words.c',
  dependencies: parcels)
client = declare_dependency(link_with: client_lib, dependencies: parcels)

caller_needs = [client, libm, tasks, threads, zmq]
caller_lib = static_library('caller',
  'tasks/caller.c', 'tasks/latencies.c', 'tasks/pace.c', 'tasks/roster.c', 'tasks/trip.c',
  'tasks/window.c',
  dependencies: caller_needs)
caller = declare_dependency(link_with: caller_lib, dependencies: caller_needs)
map_sources = files('tasks/map.c', 'tasks/map_input.c', 'tasks/map_stats.c')

# What `gpool` and the programs that it runs print with.
printing_lib = static_library('printing',
  'print/access.c', 'print/json.c', 'print/json_out.c', 'print/menu.c', 'print/table.c',
  dependencies: [proto, jansson])
printing = declare_dependency(link_with: printing_lib, dependencies: [client, jansson])

view_needs = [printing, threads, zmq]
view_lib = static_library('view', 'view/feed.c', 'view/view.c', 'view/view_jobs.c',
  'view/view_json.c', dependencies: view_needs)
view = declare_dependency(link_with: view_lib, dependencies: view_needs)

console_sources = files(
  'console/actions.c', 'console/canvas.c', 'console/frame.c', 'console/keys.c', 'console/listing.c',
  'console/listing_draw.c', 'console/main.c', 'console/page.c', 'console/screen.c',
  'console/topic_events.c', 'console/topic_gpus.c', 'console/topic_queue.c', 'console/topic_users.c')

subdir('web')

doctor_sources = files(
  'client/system_tools.c', 'daemons/up_settings.c', 'doctor/disk.c', 'doctor/findings.c',
  'doctor/folders.c', 'doctor/grid.c', 'doctor/keys.c', 'doctor/main.c', 'doctor/node.c',
  'doctor/sandbox.c')

simulator_needs = [config, csv, jansson]
simulator_lib = static_library('simulator',
  'sim/baselines.c', 'sim/command_compare.c', 'sim/command_etc.c', 'sim/command_trace.c',
  'sim/gantt.c', 'sim/layout.c', 'sim/matrix.c', 'sim/replay.c', 'sim/report.c', 'sim/rows.c',
  'sim/setup.c', 'sim/stamps.c', 'sim/summary.c', 'sim/svg.c', 'sim/trace.c', 'sim/trace_columns.c',
  'sim/trace_gavel.c', 'sim/trace_swf.c', 'sim/world.c',
  dependencies: simulator_needs)
simulator = declare_dependency(link_with: [simulator_lib, printing_lib, client_lib],
  dependencies: simulator_needs)

# What the Slurm front ends share with `gpool`.
submitting_lib = static_library('submitting',
  'gpool/await.c', 'gpool/command.c', 'gpool/destination.c', 'gpool/fetch.c',
  'gpool/fetch_report.c', 'gpool/follow.c', 'gpool/group_counts.c', 'gpool/input.c',
  'gpool/interactive.c', 'gpool/run.c', 'gpool/shell.c', 'gpool/submit.c',
  dependencies: [parcels, jansson])

gpool_sources = files('daemons/up_settings.c',
  'gpool/admin.c', 'gpool/audit.c', 'gpool/control.c', 'gpool/daemons.c', 'gpool/down.c',
  'gpool/forward.c', 'gpool/invite.c', 'gpool/job_texts.c', 'gpool/main.c', 'gpool/money.c',
  'gpool/nodes.c', 'gpool/queue.c', 'gpool/reservations.c', 'gpool/revoke.c', 'gpool/rules.c',
  'gpool/serve.c', 'gpool/setup.c', 'gpool/sheet.c', 'gpool/show.c', 'gpool/sites.c',
  'gpool/status.c', 'gpool/trust.c', 'gpool/up.c', 'gpool/usage.c', 'gpool/why.c')

slurm_sources = files(
  'slurm/columns.c', 'slurm/job_values.c', 'slurm/main.c', 'slurm/mpi_check.c', 'slurm/names.c',
  'slurm/partitions.c', 'slurm/rank_input.c', 'slurm/rank_streams.c', 'slurm/ranks.c',
  'slurm/sacct.c', 'slurm/sacctmgr.c', 'slurm/sbatch.c', 'slurm/scancel.c', 'slurm/scontrol.c',
  'slurm/scontrol_show.c', 'slurm/selection.c', 'slurm/sinfo.c', 'slurm/squeue.c', 'slurm/srun.c',
  'slurm/step.c', 'slurm/step_share.c')

# `gpool` starts for every command, and loading shared libraries would be half of its time.
# So it carries its own copies, where the system has them and they link.
static_libraries = ['-static-libgcc', '-Wl,--gc-sections']
foreach name : ['zmq', 'stdc++', 'bsd', 'md', 'sodium', 'protobuf-c', 'jansson', 'zstd']
  static_libraries += '-l:lib@0@.a'.format(name)
endforeach
static_trial = '''
  #include <zmq.h>
  #include "@0@/gpool/zmq_transports.c"
  int main(void) { return zmq_socket(zmq_ctx_new(), ZMQ_DEALER) == NULL; }
  '''.format(meson.current_source_dir())
if get_option('static_client') and meson.get_compiler('c').links(static_trial,
    name: 'static libraries for gpool', args: static_libraries)
  gpool_libraries = declare_dependency(sources: [files('gpool/zmq_transports.c'), handshake_memory],
    link_with: [submitting_lib, printing_lib, client_lib, parcels_lib, proto_lib, types_lib, base_lib],
    # The first definition stands, which is that of handshake_memory.
    link_args: static_libraries + ['-Wl,--allow-multiple-definition'],
    dependencies: [client.partial_dependency(compile_args: true, includes: true, sources: true)])
else
  gpool_libraries = declare_dependency(link_with: submitting_lib, dependencies: [printing, zmq])
endif
