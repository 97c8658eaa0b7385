needs = [base, libm]
core_search_lib = static_library('core-search',
  'annealing.c', 'descent.c', 'duals.c', 'evolution.c', 'genetic.c', 'heuristics.c', 'matrix.c',
  'minmin.c', 'quantum.c', 'search.c',
  dependencies: needs, kwargs: folder_library)
core_search = declare_dependency(link_with: core_search_lib, dependencies: needs)
