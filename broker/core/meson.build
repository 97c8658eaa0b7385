core_lib = static_library('core',
  'attempts.c', 'cluster.c', 'core.c', 'demand.c', 'fit.c', 'lifecycle.c', 'minmin.c', 'nodes.c',
  'placement.c', 'queue.c', 'recall.c', 'reserve.c', 'rules.c', 'schedule.c',
  dependencies: types)
core = declare_dependency(link_with: core_lib, dependencies: types)
