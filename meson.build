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

subdir('base')
subdir('proto')
subdir('store')
subdir('broker')
subdir('worker')
subdir('tools')

# Declared here so that they lie side by side in the build folder, where they find each other.
# Those with a --help, from which the man pages are made.
commands = []
commands += executable('gpool-broker', 'broker/main.c', handshake_memory,
  dependencies: [broker, zmq], install: true)
commands += executable('gpool-worker', 'worker/main.c', dependencies: [worker, zmq], install: true)
executable('gpool-supervisor', supervisor_sources, dependencies: [cell, threads],
  install: true, install_dir: 'libexec/gpool')
executable('gpool-sandbox', sandbox_sources, dependencies: [cell, threads],
  install: true, install_dir: 'libexec/gpool')
executable('gpool-stager', stager_sources, dependencies: [worker, zmq],
  install: true, install_dir: 'libexec/gpool')
executable('gpool-gateway', 'worker/gateway/main.c', dependencies: worker,
  install: true, install_dir: 'libexec/gpool')
executable('gpool-replica', replica_sources, dependencies: tasks,
  install: true, install_dir: 'libexec/gpool')
commands += executable('gpool-map', map_sources, dependencies: [caller, jansson],
  install: true, install_dir: 'libexec/gpool')
executable('echo-executor', 'tools/lib/echo_executor.c', 'tools/lib/gpool.c', dependencies: caller,
  install: true, install_dir: 'libexec/gpool')
executable('gpool-porter', porter_sources, dependencies: [worker, zmq],
  install: true, install_dir: 'libexec/gpool')
commands += executable('gpool-doctor', doctor_sources, link_with: printing_lib,
  dependencies: [jansson, worker, zmq], install: true, install_dir: 'libexec/gpool')
executable('gpool-probe', probe_sources, dependencies: [hwloc, types],
  install: true, install_dir: 'libexec/gpool')
commands += executable('gpool-sim', 'tools/sim/main.c', dependencies: simulator,
  install: true, install_dir: 'libexec/gpool')
executable('gpool-hook', 'tools/hook/main.c', dependencies: [printing, zmq],
  install: true, install_dir: 'libexec/gpool')
commands += executable('gpool-console', console_sources, dependencies: [view, dependency('ncursesw')],
  install: true, install_dir: 'libexec/gpool')
commands += executable('gpool-web', web_sources, dependencies: [view, dependency('libmicrohttpd')],
  install: true, install_dir: 'libexec/gpool')
commands += executable('gpool', gpool_sources, dependencies: gpool_libraries, install: true)
executable('gpool-slurm', slurm_sources, dependencies: gpool_libraries,
  install: true, install_dir: 'libexec/gpool')
front_ends = ['sacct', 'sacctmgr', 'sbatch', 'scancel', 'scontrol', 'sinfo', 'squeue', 'srun']
foreach name : front_ends
  install_symlink(name, pointing_to: '../gpool-slurm', install_dir: 'libexec/gpool/slurm')
  # The build folder has them too, so that gpool runs from there.
  run_command('sh', '-c', 'mkdir -p "$0" && ln -sf ../gpool-slurm "$0/$1"',
    meson.project_build_root() / 'slurm', name, check: true)
endforeach
configure_file(input: 'worker/job-prelude.bash', output: 'job-prelude.bash', copy: true,
  install_dir: 'libexec/gpool')

libgpool = shared_library('gpool', 'tools/lib/gpool.c', version: '1.0.0', dependencies: caller,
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
