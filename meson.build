project('gpool', 'c',
  version: '0.2.0',
  meson_version: '>=0.61',
  default_options: ['c_std=c17', 'warning_level=2', 'buildtype=debugoptimized'])

add_project_arguments(
  '-D_GNU_SOURCE', '-DGPOOL_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla', '-Wformat-security',
  # Tables leave their last fields zero, and messages are cut to fit, on purpose.
  '-Wno-missing-field-initializers',
  meson.get_compiler('c').get_supported_arguments('-Wno-format-truncation'),
  '-fstack-protector-strong',
  language: 'c')

if get_option('fuzz')
  # The stack's depth varies with its address, and would make runs differ.
  add_project_arguments('-DGPOOL_FUZZ', '-fsanitize=fuzzer-no-link,address,undefined',
    '-fno-sanitize-recover=all', '-fno-sanitize-coverage=stack-depth', language: 'c')
  add_project_link_arguments('-fsanitize=address,undefined', language: 'c')
endif

root = include_directories('.')
zmq = dependency('libzmq')
zmq_headers = zmq.partial_dependency(compile_args: true, includes: true)
protobuf_c = dependency('libprotobuf-c')
lmdb = dependency('lmdb')
sodium = dependency('libsodium')
jansson = dependency('jansson')
inih = dependency('inih')
zstd = dependency('libzstd')
csv = meson.get_compiler('c').find_library('csv', has_headers: 'csv.h')
threads = dependency('threads')
hwloc = dependency('hwloc', version: '>=2')

libm = meson.get_compiler('c').find_library('m')
libbpf = dependency('libbpf', version: '>=0.7', required: get_option('xdp'))
libxdp = dependency('libxdp', required: get_option('xdp'))

embed = find_program('tools/dev/embed')
# Each folder is a library. Headers are included by their full path, so a folder stays off the search
# path, where its spawn.h or error.h would hide the system's.
folder_library = {'implicit_include_directories': false}

subdir('base')
subdir('proto')
subdir('store')
subdir('broker')
subdir('worker')
subdir('tools')

# The programs are declared here so that they lie side by side in the build folder, where they find
# each other. `commands` are those with a --help, from which the man pages are made.
in_libexec = {'install': true, 'install_dir': 'libexec/gpool'}
commands = []
commands += executable('gpool-broker', 'broker/main.c', sodium_malloc,
  dependencies: [broker, zmq], install: true)
commands += executable('gpool-worker', 'worker/main.c', dependencies: [worker, zmq], install: true)
commands += executable('gpool', 'tools/gpool/main.c',
  dependencies: [client_libraries, tools_gpool], install: true)

executable('gpool-gateway', 'worker/libexec/gateway/main.c',
  dependencies: libexec_gateway, kwargs: in_libexec)
executable('gpool-probe', 'worker/libexec/probe/main.c',
  dependencies: libexec_probe, kwargs: in_libexec)
executable('gpool-replica', 'worker/libexec/replica/main.c',
  dependencies: libexec_replica, kwargs: in_libexec)
executable('gpool-sandbox', 'worker/libexec/sandbox/main.c',
  dependencies: libexec_sandbox, kwargs: in_libexec)
executable('gpool-stager', 'worker/libexec/stager/main.c',
  dependencies: [libexec_stager, zmq], kwargs: in_libexec)
executable('gpool-supervisor', 'worker/libexec/supervisor/main.c',
  dependencies: libexec_supervisor, kwargs: in_libexec)
executable('gpool-tunnel', 'worker/libexec/tunnel/main.c',
  dependencies: [libexec_tunnel, zmq], kwargs: in_libexec)

commands += executable('gpool-console', 'tools/console/main.c',
  dependencies: [tools_console, zmq], kwargs: in_libexec)
commands += executable('gpool-doctor', 'tools/doctor/main.c',
  dependencies: [tools_doctor, zmq], kwargs: in_libexec)
commands += executable('gpool-map', 'tools/map/main.c',
  dependencies: [tools_map, zmq], kwargs: in_libexec)
commands += executable('gpool-sim', 'tools/sim/main.c', dependencies: tools_sim, kwargs: in_libexec)
commands += executable('gpool-web', 'tools/web/main.c',
  dependencies: [tools_web, zmq], kwargs: in_libexec)
executable('gpool-hook', 'tools/hook/main.c', dependencies: [tools_hook, zmq], kwargs: in_libexec)
executable('echo-executor', 'tools/lib/echo_executor.c',
  dependencies: [tools_lib, zmq], kwargs: in_libexec)
executable('gpool-slurm', 'tools/slurm/main.c',
  dependencies: [client_libraries, tools_slurm], kwargs: in_libexec)
front_ends = ['sacct', 'sacctmgr', 'sbatch', 'scancel', 'scontrol', 'sinfo', 'squeue', 'srun']
foreach name : front_ends
  install_symlink(name, pointing_to: '../gpool-slurm', install_dir: 'libexec/gpool/slurm')
  # The build folder has them too, so that gpool runs from there.
  run_command('sh', '-c', 'mkdir -p "$0" && ln -sf ../gpool-slurm "$0/$1"',
    meson.project_build_root() / 'slurm', name, check: true)
endforeach
configure_file(input: 'worker/exec/job-prelude.bash', output: 'job-prelude.bash', copy: true,
  install_dir: 'libexec/gpool')

libgpool = shared_library('gpool', 'tools/lib/gpool.c', version: '1.0.0',
  dependencies: [tools_tasks, zmq],
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'tools/lib/symbols.map',
  link_depends: 'tools/lib/symbols.map', install: true)
install_headers('tools/lib/gpool.h')
import('pkgconfig').generate(name: 'gpool', description: 'Tasks for resident executors',
  libraries: ['-L${libdir}', '-lgpool'])
subdir('tools/packaging')

if get_option('tests')
  subdir('tests')
endif
if get_option('tests') or get_option('fuzz')
  subdir('tests/fuzz')
endif
