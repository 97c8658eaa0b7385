# Each is fuzz_NAME.c.
harnesses = ['archive', 'backup', 'batch', 'config', 'datagram', 'files', 'handlers', 'import',
             'journal', 'member', 'script', 'settings', 'sites', 'spec', 'token', 'traces',
             'values', 'wire']

fuzzed = [broker, tools_daemons, tools_jobspec, tools_sim, worker, zmq]
fuzz_support = static_library('fuzz-support', 'fuzz.c', 'samples.c',
  '../standin/memory_store.c', dependencies: fuzzed)

foreach name : harnesses
  source = 'fuzz_@0@.c'.format(name)
  if get_option('fuzz')
    # Under clang 14, ASan fails to start a PIE now and then on kernels with wide ASLR.
    executable(name, source, link_with: fuzz_support, dependencies: fuzzed,
      link_args: ['-fsanitize=fuzzer', '-no-pie'])
  else
    # So that they keep compiling, and clang-tidy has their commands.
    static_library('fuzz-' + name, source, dependencies: fuzzed)
  endif
endforeach
