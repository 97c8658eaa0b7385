needs = [tools_client, tools_print]
tools_view_lib = static_library('tools-view',
  'subscription.c', 'view.c', 'view_jobs.c', 'view_json.c',
  dependencies: needs, kwargs: folder_library)
tools_view = declare_dependency(link_with: tools_view_lib, dependencies: needs)
