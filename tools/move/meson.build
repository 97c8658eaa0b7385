needs = [tools_client, tools_print]
tools_move_lib = static_library('tools-move',
  'destination.c', 'move.c', 'own_folder.c', 'preflight.c',
  dependencies: needs, kwargs: folder_library)
tools_move = declare_dependency(link_with: tools_move_lib, dependencies: needs)
