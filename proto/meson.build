schema_files = []
schema_outputs = []
foreach name : ['export', 'identity', 'job', 'launch', 'move', 'probe', 'records', 'sealing',
                'wire']
  schema_files += files(name + '.proto')
  schema_outputs += [name + '.pb-c.h', name + '.pb-c.c']
endforeach
schema = custom_target('schema',
  input: schema_files,
  output: schema_outputs,
  command: [find_program('protoc-c'), '--proto_path=@SOURCE_ROOT@', '--c_out=@BUILD_ROOT@',
            '@INPUT@'])
schema_headers = []
foreach index : range(0, schema_outputs.length(), 2)
  schema_headers += schema[index]
endforeach

subdir('model')
subdir('auth')
subdir('net')
subdir('files')
subdir('tasks')
