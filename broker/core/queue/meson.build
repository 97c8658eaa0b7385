needs = [core_model, libm]
core_queue_lib = static_library('core-queue',
  'fair_share.c', 'policy.c', 'position.c', 'queue.c', 'rekey.c', 'subqueues.c',
  dependencies: needs, kwargs: folder_library)
core_queue = declare_dependency(link_with: core_queue_lib, dependencies: needs)
