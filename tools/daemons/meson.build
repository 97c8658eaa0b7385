needs = [proto_auth, jansson]
tools_daemons_lib = static_library('tools-daemons',
  'control.c', 'former_broker.c', 'up_settings.c',
  dependencies: needs, kwargs: folder_library)
tools_daemons = declare_dependency(link_with: tools_daemons_lib, dependencies: needs)
