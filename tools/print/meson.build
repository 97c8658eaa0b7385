needs = [tools_jobspec, jansson]
tools_print_lib = static_library('tools-print',
  'access.c', 'json.c', 'json_out.c', 'records.c', 'subcommands.c', 'table.c',
  dependencies: needs, kwargs: folder_library)
tools_print = declare_dependency(link_with: tools_print_lib, dependencies: needs)
