needs = [tools_view, dependency('ncursesw')]
tools_console_lib = static_library('tools-console',
  'action.c', 'canvas.c', 'console.c', 'frame.c', 'keys.c', 'listing.c', 'listing_draw.c', 'page.c',
  'screen.c', 'tab_events.c', 'tab_gpus.c', 'tab_queue.c', 'tab_users.c',
  dependencies: needs, kwargs: folder_library)
tools_console = declare_dependency(link_with: tools_console_lib, dependencies: needs)
