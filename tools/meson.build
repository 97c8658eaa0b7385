subdir('print')
subdir('client')
subdir('files')
subdir('jobspec')
subdir('daemons')
subdir('move')
subdir('submit')
subdir('tasks')
subdir('view')
subdir('console')
subdir('doctor')
subdir('gpool')
subdir('hook')
subdir('lib')
subdir('map')
subdir('sim')
subdir('slurm')
subdir('web')

# `gpool` starts for every command, and loading shared libraries would be half of its time.
# So it carries its own copies, where the system has them and they link.
# A program must name client_libraries first, or the linker meets the shared ones before these.
static_libraries = ['-static-libgcc', '-Wl,--gc-sections']
foreach name : ['zmq', 'stdc++', 'bsd', 'md', 'sodium', 'protobuf-c', 'jansson', 'zstd']
  static_libraries += '-l:lib@0@.a'.format(name)
endforeach
static_trial = '''
  #include <zmq.h>
  #include "@0@/gpool/zmq_transports.c"
  int main(void) { return zmq_socket(zmq_ctx_new(), ZMQ_DEALER) == NULL; }
  '''.format(meson.current_source_dir())
if get_option('static_client') and meson.get_compiler('c').links(static_trial,
    name: 'static libraries for gpool', args: static_libraries)
  client_libraries = declare_dependency(sources: [files('gpool/zmq_transports.c'), sodium_malloc],
    # The first definition stands, which is that of sodium_malloc.c.
    link_args: static_libraries + ['-Wl,--allow-multiple-definition'])
else
  client_libraries = zmq
endif
