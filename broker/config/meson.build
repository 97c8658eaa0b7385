needs = [base_os, core, inih]
broker_config_lib = static_library('broker-config',
  'aliases.c', 'changes.c', 'config.c', 'ini_file.c', 'keys.c', 'listing.c', 'name_index.c',
  'naming.c', 'settings.c', 'site_file.c', 'value_texts.c', 'values.c',
  dependencies: needs, kwargs: folder_library)
broker_config = declare_dependency(link_with: broker_config_lib, dependencies: needs)
