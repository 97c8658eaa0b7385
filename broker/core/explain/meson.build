needs = [core_schedule]
core_explain_lib = static_library('core-explain',
  'alternatives.c', 'availability.c', 'obstacles.c', 'other_sites.c', 'reasons.c',
  'site_limits.c', 'why.c',
  dependencies: needs, kwargs: folder_library)
core_explain = declare_dependency(link_with: core_explain_lib, dependencies: needs)
