subdir('search')
subdir('model')
subdir('queue')
subdir('fit')
subdir('jobs')
subdir('schedule')
subdir('explain')

needs = [core_explain]
core_lib = static_library('core',
  'core.c',
  dependencies: needs, kwargs: folder_library)
core = declare_dependency(link_with: core_lib, dependencies: needs)
