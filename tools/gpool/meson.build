needs = [tools_daemons, tools_submit]
tools_gpool_lib = static_library('tools-gpool',
  'admin.c', 'audit.c', 'control.c', 'down.c', 'forward.c', 'invite.c', 'job_texts.c', 'money.c',
  'nodes.c', 'queue.c', 'reservations.c', 'revoke.c', 'rules.c', 'serve.c', 'setup.c', 'show.c',
  'sites.c', 'status.c', 'trust.c', 'up.c', 'usage.c', 'why.c',
  dependencies: needs, kwargs: folder_library)
tools_gpool = declare_dependency(link_with: tools_gpool_lib, dependencies: needs)
