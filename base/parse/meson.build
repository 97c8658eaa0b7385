needs = [base]
base_parse_lib = static_library('base-parse',
  'dates.c', 'flags.c', 'rlimits.c', 'units.c', 'weekly_hours.c',
  dependencies: needs, kwargs: folder_library)
base_parse = declare_dependency(link_with: base_parse_lib, dependencies: needs)
