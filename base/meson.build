base_lib = static_library('base',
  'alloc.c', 'arena.c', 'buffer.c', 'clock.c', 'error.c', 'lists.c', 'log.c', 'text.c', 'tree.c',
  include_directories: root, kwargs: folder_library)
base = declare_dependency(link_with: base_lib, include_directories: root)

subdir('parse')
subdir('os')
