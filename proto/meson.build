schema_files = files('identity.proto', 'job.proto', 'launch.proto', 'probe.proto', 'records.proto',
                     'wire.proto')
schema = custom_target('schema',
  input: schema_files,
  output: ['identity.pb-c.h', 'job.pb-c.h', 'launch.pb-c.h', 'probe.pb-c.h', 'records.pb-c.h',
           'wire.pb-c.h',
           'identity.pb-c.c', 'job.pb-c.c', 'launch.pb-c.c', 'probe.pb-c.c', 'records.pb-c.c',
           'wire.pb-c.c'],
  command: [find_program('protoc-c'), '--proto_path=@SOURCE_ROOT@', '--c_out=@BUILD_ROOT@',
            '@INPUT@'])
schema_headers = [schema[0], schema[1], schema[2], schema[3], schema[4], schema[5]]

subdir('model')
subdir('auth')
subdir('net')
subdir('files')
subdir('tasks')
