needs = [tools_tasks]
tools_lib_lib = static_library('tools-lib',
  'gpool.c',
  dependencies: needs, kwargs: folder_library)
tools_lib = declare_dependency(link_with: tools_lib_lib, dependencies: needs)
