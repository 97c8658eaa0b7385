needs = [proto_files, tools_client, tools_print]
tools_files_lib = static_library('tools-files',
  'fetch.c', 'fetch_folder.c', 'git_ignores.c', 'merge.c', 'output_lists.c', 'output_source.c',
  'output_wait.c', 'secrets.c', 'send.c',
  dependencies: needs, kwargs: folder_library)
tools_files = declare_dependency(link_with: tools_files_lib, dependencies: needs)
