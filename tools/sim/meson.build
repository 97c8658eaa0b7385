needs = [broker_config, tools_print, csv]
tools_sim_lib = static_library('tools-sim',
  'baselines.c', 'command_compare.c', 'command_etc.c', 'command_trace.c', 'gantt.c', 'layout.c',
  'matrix.c', 'replay.c', 'report.c', 'rows.c', 'setup.c', 'summary.c', 'svg.c', 'timestamps.c',
  'trace.c', 'trace_columns.c', 'trace_format.c', 'trace_gavel.c', 'trace_swf.c', 'world.c',
  dependencies: needs, kwargs: folder_library)
tools_sim = declare_dependency(link_with: tools_sim_lib, dependencies: needs)
