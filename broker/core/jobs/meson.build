needs = [core_fit]
core_jobs_lib = static_library('core-jobs',
  'deadline_index.c', 'deadlines.c', 'dependencies.c', 'dependency_sets.c', 'dependency_trackers.c',
  'lifecycle.c', 'name_index.c', 'outcomes.c', 'recall_loans.c',
  dependencies: needs, kwargs: folder_library)
core_jobs = declare_dependency(link_with: core_jobs_lib, dependencies: needs)
