needs = [worker_ipc]
worker_auth_lib = static_library('worker-auth',
  'account_map.c', 'accounts.c', 'former_names.c', 'guests.c', 'local_account.c', 'verify.c',
  dependencies: needs, kwargs: folder_library)
worker_auth = declare_dependency(link_with: worker_auth_lib, dependencies: needs)
