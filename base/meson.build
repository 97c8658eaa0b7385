base_lib = static_library('base',
  'address.c', 'alloc.c', 'arena.c', 'buffer.c', 'clock.c', 'dates.c', 'error.c', 'files.c',
  'flags.c', 'gpu_model.c', 'lists.c', 'log.c', 'money.c', 'proc.c', 'process.c', 'text.c', 'tree.c',
  'units.c',
  include_directories: root)
base = declare_dependency(link_with: base_lib, include_directories: root)
