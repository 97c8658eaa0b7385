needs = [proto_model, jansson]
tools_print_lib = static_library('tools-print',
  'access.c', 'job_terms.c', 'json.c', 'json_out.c', 'menu.c', 'progress.c', 'record_writer.c',
  'table.c',
  dependencies: needs, kwargs: folder_library)
tools_print = declare_dependency(link_with: tools_print_lib, dependencies: needs)
