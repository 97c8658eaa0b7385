needs = [tools_tasks, tools_print]
tools_map_lib = static_library('tools-map',
  'input.c', 'stats.c',
  dependencies: needs, kwargs: folder_library)
tools_map = declare_dependency(link_with: tools_map_lib, dependencies: needs)
