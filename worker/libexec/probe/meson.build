needs = [worker_ipc, hwloc]
libexec_probe_lib = static_library('libexec-probe',
  'nvml.c', 'nvml_library.c', 'pci.c', 'topology.c',
  dependencies: needs, kwargs: folder_library)
libexec_probe = declare_dependency(link_with: libexec_probe_lib, dependencies: needs)
