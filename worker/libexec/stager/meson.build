needs = [worker_ipc]
libexec_stager_lib = static_library('libexec-stager',
  'gc.c', 'kept_copies.c', 'outputs.c', 'stage.c', 'stage_in.c', 'stage_out.c',
  dependencies: needs, kwargs: folder_library)
libexec_stager = declare_dependency(link_with: libexec_stager_lib, dependencies: needs)
