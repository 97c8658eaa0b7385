base_lib = static_library('base',
  'abstract.c', 'address.c', 'alloc.c', 'arena.c', 'buffer.c', 'clock.c', 'constraint.c',
  'daemon.c', 'dates.c', 'error.c', 'files.c', 'flags.c', 'gpu_model.c', 'hours.c', 'lists.c',
  'log.c', 'loopback.c', 'money.c', 'names.c', 'passing.c', 'privileges.c', 'proc.c', 'process.c',
  'program.c', 'rlimits.c', 'stamp.c', 'standard_streams.c', 'text.c', 'tree.c', 'units.c',
  'waits.c',
  include_directories: root)
base = declare_dependency(link_with: base_lib, include_directories: root)
