needs = [base_os, core, inih]
broker_config_lib = static_library('broker-config',
  'aliases.c', 'config.c', 'ini_file.c', 'settings.c', 'values.c',
  dependencies: needs, kwargs: folder_library)
broker_config = declare_dependency(link_with: broker_config_lib, dependencies: needs)
