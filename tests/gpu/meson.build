# One program holds the suites `host`, `cuda` and `mock`, and finds the rest beside itself.
gpu_test_needs = [worker]

# Their faults must be real ones, not a sanitizer's reports.
gpu_test_needs += shared_module('kernels', 'kernels/kernels.c', name_prefix: '',
  c_args: '-fno-sanitize=all', include_directories: public_headers)
if have_cuda
  foreach format, flags : {'fatbin': nvcc_flags, 'cubin': ['-arch=sm_90'],
                           'ptx': ['-arch=compute_75']}
    gpu_test_needs += custom_target('test-kernels-' + format, input: 'kernels/kernels.cu',
      output: 'kernels.' + format, depend_files: 'kernels/kernels.h', build_by_default: true,
      command: [nvcc, flags, '--' + format, '@INPUT@', '-o', '@OUTPUT@'])
  endforeach
  foreach format, flags : {'ptx': ['--ptx'], 'cubin': ['--cubin'], 'fatbin': ['--fatbin', nvcc_flags],
                           'compressed': ['--fatbin', nvcc_flags, '-Xfatbin', '-compress-all']}
    gpu_test_needs += custom_target(input: 'kernels/global.cu', output: 'global.' + format,
      command: [nvcc, flags, '@INPUT@', '-o', '@OUTPUT@'], build_by_default: true)
  endforeach
  subdir('mock')
  test('gpu-variables',
    executable('test-variables', 'variables.c', 'rig/files.c', dependencies: [internals_dep, test_props_dep]),
    args: criterion_args, depends: gpu_test_needs, timeout: test_timeout)
endif

# Versions 1 and 2 of a module in C++ need the first version of a library, and 3 needs the second.
gxx = find_program('g++', required: false)
if gxx.found()
  cpp = [gxx, '-std=c++17', '-shared', '-fPIC', '-I', meson.project_source_root() / 'include',
    '-o', '@OUTPUT@', '@INPUT@']
  models = []
  foreach version : ['1', '2']
    name = 'libmodel-' + version + '.so'
    models += custom_target(input: 'kernels/versioned.cpp', output: name,
      command: [cpp, '-DLIBRARY', '-DVERSION=' + version, '-Wl,-soname,' + name])
  endforeach
  foreach version, model : {'1': models[0], '2': models[0], '3': models[1]}
    gpu_test_needs += custom_target(input: ['kernels/versioned.cpp', model], build_by_default: true,
      output: 'version-' + version + '.so',
      command: [cpp, '-DVERSION=' + version])
  endforeach
endif

gpu_test_needs += shared_module('operations', 'kernels/operations.c', name_prefix: '',
  c_args: '-fno-sanitize=all', include_directories: public_headers)
foreach name, flags : {'accident_kernels': [], 'accident_operations': ['-DAS_OPERATION']}
  gpu_test_needs += shared_module(name, 'kernels/accidents.c', name_prefix: '',
    c_args: ['-fno-sanitize=all', flags], include_directories: public_headers,
    dependencies: [threads, dl])
endforeach
if have_vendor_libraries and get_option('b_sanitize') == 'none'
  gpu_test_needs += custom_target('test-vendor', input: 'kernels/vendor.cu', output: 'vendor.so',
    command: [nvcc, native_flags, '@INPUT@', '-o', '@OUTPUT@', '-lcublas', '-lcufft'],
    build_by_default: true)
  test('nvrtc', find_program('python3'), args: [files('test_nvrtc.py'), worker, old_toolkit],
    timeout: 120)
endif

# The guards' kernels, as images and as source.
subdir('guards')
subdir('jobs')
foreach name : ['offences.c', 'offences.h', 'habits.c']
  configure_file(input: 'kernels' / name, output: name, copy: true)
endforeach
gpu_test_needs += shared_module('offences', 'kernels/offences.c', name_prefix: '',
  c_args: '-UNDEBUG', dependencies: host_guard_dep,
  link_whole: static_library('unguardable', 'kernels/unguardable.c', c_args: '-fno-sanitize=all',
    include_directories: public_headers))
if have_cuda
  foreach format, flags : {'fatbin': nvcc_flags, 'ptx': ['-arch=compute_75']}
    gpu_test_needs += custom_target(input: ['kernels/offences.c', 'kernels/unguardable.c'],
      output: 'offences.' + format, depend_files: 'kernels/offences.h', build_by_default: true,
      command: [nvcc, flags, '-lineinfo', '--' + format, '-x', 'cu', '@INPUT0@',
                '-include', '@INPUT1@', '-o', '@OUTPUT@'])
  endforeach
  gpu_test_needs += custom_target(input: '../ptx/kernels.cu', output: 'features.fatbin',
    command: [nvcc, '-w', '--fatbin', '-gencode=arch=compute_80,code=[sm_90,compute_80]', '@INPUT@',
              '-o', '@OUTPUT@'], build_by_default: true)
endif

gpu_test_needs += executable('failing-worker', 'programs/failing_worker.c',
  c_args: '-DREAL_WORKER="@0@"'.format(worker.full_path()),
  include_directories: test_headers, dependencies: worker_dep)
gpu_test_needs += executable('owner', 'programs/owner.c', 'rig/files.c',
  include_directories: test_headers, dependencies: understudy_dep)

gpu_tests = executable('test-gpu',
  'rig/cue.c', 'rig/files.c', 'rig/results.c', 'rig/rig.c', 'rig/sabotage.c',
  'batcher.c', 'unwanted.c',
  'rig/crew.c', 'device_pool.c', 'device_pool_losses.c', 'device_pool_revivals.c', 'device_pool_storm.c',
  'bad_input.c', 'closing.c', 'deadlines.c', 'durable.c', 'faults.c', 'garbage.c', 'health.c',
  'buffer_pool.c', 'coalescing.c', 'native.c', 'notify.c', 'overlap.c', 'sources.c',
  'opening.c', 'order.c', 'refusals.c', 'scarcity.c', 'standbys.c', 'surroundings.c', 'work.c',
  'rig/belt.c', 'pipeline.c',
  'rig/offence.c', guard_test_sources, job_test_sources,
  'leftovers.c', 'own_actors.c', 'submitters.c',
  'interleavings.c', 'stalled_log.c', 'stubs.c',
  'modules.c', '../../base/machine.c', have_cuda ? ['mock/cards.c', 'mock/launches.c'] : [],
  include_directories: private_headers, dependencies: [understudy_dep, test_props_dep, cuda_headers])
# Under a sanitizer, even skipping the card's suite takes half a minute.
card_suites = get_option('b_sanitize') == 'none' ? ['cuda'] : []
foreach suite : ['host'] + card_suites + (have_cuda ? ['mock'] : [])
  test('gpu-' + suite, gpu_tests, args: criterion_args + ['--filter', suite + '/*'],
    depends: gpu_test_needs, timeout: 2 * test_timeout, priority: suite == 'host' ? 2 : 0)
endforeach

# These mostly wait, so they run beside the rest.
accident_tests = executable('test-accidents', 'accidents.c', 'freezes.c',
  objects: gpu_tests.extract_objects('rig/cue.c', 'rig/files.c', 'rig/results.c', 'rig/rig.c',
                                     'rig/sabotage.c'),
  include_directories: private_headers, dependencies: [understudy_dep, test_props_dep])
test('gpu-accidents', accident_tests, args: criterion_args + ['--filter', '!(slow/*)'],
  depends: gpu_test_needs, timeout: test_timeout)
if get_option('b_sanitize') == 'none' # it waits for a minute
  test('gpu-slow', accident_tests, args: criterion_args + ['--filter', 'slow/*'],
    depends: gpu_test_needs, timeout: test_timeout, priority: 1)
endif

# It calls what the shared library hides.
test('gpu-internals',
  executable('test-internals', 'compilation.c', 'names.c', 'pause.c', 'structures.c',
    dependencies: [internals_dep, test_props_dep]),
  args: criterion_args, timeout: test_timeout)

watch_tests = executable('test-watch', watch_test_sources,
  objects: gpu_tests.extract_objects('rig/cue.c', 'rig/files.c', 'rig/results.c', 'rig/rig.c',
                                     'rig/sabotage.c'),
  include_directories: private_headers, dependencies: [understudy_dep, test_props_dep, ck])
test('watch', watch_tests, args: criterion_args, depends: gpu_test_needs, timeout: test_timeout)
