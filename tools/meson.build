client_lib = static_library('client',
  'client/array.c', 'client/client.c', 'client/draft.c', 'client/job_options.c', 'client/words.c',
  dependencies: proto)
client = declare_dependency(link_with: client_lib, dependencies: proto)

gpool_sources = files(
  'gpool/command.c', 'gpool/control.c', 'gpool/daemons.c', 'gpool/follow.c', 'gpool/invite.c',
  'gpool/json.c', 'gpool/main.c', 'gpool/nodes.c', 'gpool/queue.c', 'gpool/status.c',
  'gpool/submit.c', 'gpool/table.c', 'gpool/up.c')

# `gpool` starts for every command, so it links libzmq statically where that works.
cc = meson.get_compiler('c')
static_zmq_args = ['-l:libzmq.a', '-l:libstdc++.a', '-static-libgcc']
static_zmq_needs = [sodium, dependency('libbsd', required: false)]
static_zmq_trial = '''
  #include <zmq.h>
  #include "@0@/gpool/zmq_transports.c"
  int main(void) { return zmq_socket(zmq_ctx_new(), ZMQ_DEALER) == NULL; }
  '''.format(meson.current_source_dir())
if get_option('static_zmq') and cc.links(static_zmq_trial, name: 'static libzmq',
    args: static_zmq_args + ['-lsodium'] + (static_zmq_needs[1].found() ? ['-lbsd'] : []))
  gpool_zmq = declare_dependency(sources: files('gpool/zmq_transports.c'),
    link_args: static_zmq_args, dependencies: static_zmq_needs)
else
  gpool_zmq = zmq
endif
