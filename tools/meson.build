client_lib = static_library('client',
  'client/array.c', 'client/client.c', 'client/draft.c', 'client/job_options.c', 'client/words.c',
  dependencies: proto)
client = declare_dependency(link_with: client_lib, dependencies: proto)

gpool_sources = files(
  'gpool/command.c', 'gpool/control.c', 'gpool/daemons.c', 'gpool/follow.c', 'gpool/invite.c',
  'gpool/json.c', 'gpool/main.c', 'gpool/nodes.c', 'gpool/queue.c', 'gpool/status.c',
  'gpool/submit.c', 'gpool/table.c', 'gpool/up.c')
