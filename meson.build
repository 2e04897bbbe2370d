project('understudy', 'c',
  version: '0.1.0', # also in include/understudy/base.h
  meson_version: '>= 1.0.0',
  default_options: ['c_std=gnu11', 'buildtype=debugoptimized', 'warning_level=2',
                    'pkgconfig.relocatable=true'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', language: 'c')
if get_option('invariants')
  add_project_arguments('-DCHECK_INVARIANTS', language: 'c')
endif
# Programs here load this build's library, even if LD_LIBRARY_PATH leads to an installed one.
add_project_link_arguments('-Wl,--disable-new-dtags', language: 'c')

# For everything but the tests, whose framework's macros do not pass them.
strict = ['-Wconversion', '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wformat=2',
          '-Wvla', '-Wundef']

threads = dependency('threads')
dl = cc.find_library('dl', required: false)
# A wheel must need no system package, so it has its own copy.
ck = dependency('ck', static: get_option('python'), required: false)
if not ck.found()
  error('Concurrency Kit is missing, or pkg-config is. On Debian or Ubuntu: apt-get install libck-dev pkg-config')
endif
public_headers = include_directories('include')
private_headers = include_directories('.', 'include')

# jemalloc goes into programs, never into the library (see base/heap.c), and never under a
# sanitizer, which has its own allocator. Nothing names its symbols strongly, hence --no-as-needed.
jemalloc = declare_dependency()
if get_option('b_sanitize') == 'none' and dependency('jemalloc', required: false).found()
  jemalloc = declare_dependency(
    link_args: ['-Wl,--push-state,--no-as-needed,-ljemalloc,--pop-state'])
endif

# Where the worker is installed, for gpu/ipc/program.c. A folder of its own lets releases share a prefix.
prefix = get_option('prefix')
worker_folder = 'understudy-' + meson.project_version()
worker_dir = get_option('libdir') / worker_folder
relative = [find_program('realpath'), '--canonicalize-missing', '--no-symlinks', '--relative-to']
places = configuration_data()
places.set_quoted('WORKER_FROM_LIBRARY', worker_folder)
places.set_quoted('WORKER_FROM_PROGRAM', run_command(relative, prefix / get_option('bindir'),
  prefix / worker_dir, check: true).stdout().strip())
places.set_quoted('WORKER_AS_CONFIGURED', prefix / worker_dir)
configure_file(output: 'worker_places.h', configuration: places)

subdir('base')
subdir('mailbox')
subdir('actor')
subdir('supervision')
subdir('ptx')
subdir('gpu')
subdir('services')
subdir('watch')
configure_file(output: 'host_guard_flags.h', configuration:
  {'HOST_GUARD_FLAGS': '"' + '", "'.join(host_guard_cflags + host_guard_wraps) + '"'})

# Vectorised, a handle that arrives in two registers is stored in halves and loaded whole, which
# stalls the load for longer than the rest of a send takes. An x86-64 CPU that cannot prefetch for
# writing ignores the instruction.
tuning = cc.get_supported_arguments('-fno-plt', '-fno-tree-slp-vectorize', '-mprfchw')

# Tests of the inner parts link this; everything else uses the shared library.
internals = static_library('understudy-internals',
  base_sources, mailbox_sources, actor_sources, supervision_sources, gpu_sources, worker_sources,
  ptx_sources, services_sources, watch_sources,
  c_args: [strict, tuning], include_directories: private_headers,
  dependencies: [threads, dl, ck, cuda_headers],
  gnu_symbol_visibility: 'hidden', pic: true)
internals_dep = declare_dependency(link_with: internals, include_directories: private_headers,
  dependencies: [threads, dl, ck])

version_script = meson.current_source_dir() / 'libunderstudy.map'
library = shared_library('understudy', link_whole: internals, dependencies: [threads, dl, ck],
  link_args: ['-Wl,--version-script=' + version_script, '-Wl,-Bsymbolic-functions'],
  link_depends: version_script, version: meson.project_version(), install: true)

# A static library is one object, in which every name but the public ones is local.
prelink = [cc.cmd_array(), '-r', '-nostdlib', get_option('b_lto') ? '-flto' : [],
  cc.get_id() == 'gcc' ? '-flinker-output=nolto-rel' : [],
  '-o', '@OUTPUT@', '-Wl,--whole-archive', '@INPUT@', '-Wl,--no-whole-archive']
localise = [find_program('objcopy'), '--wildcard', '--keep-global-symbol=ust_*', '@INPUT@', '@OUTPUT@']
archive = static_library('understudy',
  custom_target(output: 'understudy.o', command: localise,
    input: custom_target(output: 'prelinked.o', command: prelink, input: internals)),
  pic: true, install: true)

# It goes into users' modules, and the worker looks for it beside itself.
host_guard = static_library('understudy-guard', host_guard_sources,
  c_args: [strict, '-fno-sanitize=all', '-fno-lto'], include_directories: private_headers,
  gnu_symbol_visibility: 'hidden', pic: true, install: true, install_dir: worker_dir)
host_guard_dep = declare_dependency(compile_args: host_guard_cflags, link_with: host_guard,
  link_args: [host_guard_wraps, '-fno-sanitize=all'], include_directories: public_headers,
  dependencies: threads)
meson.override_dependency('understudy-guard', host_guard_dep)

worker_dep = internals_dep
worker = executable('understudy-worker', worker_main, c_args: strict, dependencies: worker_dep,
  link_depends: host_guard, install: true, install_dir: worker_dir)

install_subdir('include/understudy', install_dir: get_option('includedir'),
  exclude_files: 'cluster.h')
# The worker compiles `host` kernels with the link `headers` beside it, here and once installed.
install_symlink('headers', install_dir: worker_dir, pointing_to: run_command(relative,
  prefix / worker_dir, prefix / get_option('includedir'), check: true).stdout().strip())
run_command('ln', '-sfn', meson.current_source_dir() / 'include',
  meson.current_build_dir() / 'headers', check: true)

pkgconfig = import('pkgconfig')
pkgconfig.generate(library, description: 'An actor runtime with supervised GPUs',
  libraries: '-pthread', libraries_private: dl, requires_private: ck,
  variables: {'worker': '${libdir}' / worker_folder / 'understudy-worker'})
pkgconfig.generate(name: 'understudy-guard', description: 'Builds guardable host kernels',
  extra_cflags: host_guard_cflags, libraries: [host_guard, host_guard_wraps, '-pthread'],
  install_dir: get_option('libdir') / 'pkgconfig')

understudy_dep = declare_dependency(link_with: library, include_directories: public_headers,
  dependencies: threads, variables: {'worker': worker.full_path()})
archive_dep = declare_dependency(link_with: archive, include_directories: public_headers,
  dependencies: [threads, dl, ck], variables: {'worker': worker.full_path()})
meson.override_dependency('understudy', understudy_dep, static: false)
meson.override_dependency('understudy', archive_dep, static: true)

nats = dependency('libnats', version: '>= 3.4.0', required: get_option('cluster'))
if nats.found()
  subdir('cluster')
endif

if get_option('python')
  subdir('python')
endif

with_programs = get_option('programs') == 'true' or (
  get_option('programs') == 'auto' and not meson.is_subproject())
if with_programs
  subdir('examples')
  subdir('bench')
endif

criterion = dependency('criterion',
  required: get_option('tests').disable_auto_if(meson.is_subproject()))
if criterion.found()
  subdir('tests')
endif
