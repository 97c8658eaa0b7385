needs = [tools_view, dependency('ncursesw')]
tools_console_lib = static_library('tools-console',
  'actions.c', 'canvas.c', 'frame.c', 'keys.c', 'listing.c', 'listing_draw.c', 'page.c', 'screen.c',
  'topic_events.c', 'topic_gpus.c', 'topic_queue.c', 'topic_users.c',
  dependencies: needs, kwargs: folder_library)
tools_console = declare_dependency(link_with: tools_console_lib, dependencies: needs)
