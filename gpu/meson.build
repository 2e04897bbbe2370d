# Only the toolkit's headers and compiler are used: the driver is loaded at run time.
nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
have_cuda = false
cuda_headers = declare_dependency()
if nvcc.found()
  nvcc_path = run_command('readlink', '-f', nvcc.full_path(), check: true).stdout().strip()
  toolkit = import('fs').parent(import('fs').parent(nvcc_path))
  toolkit_flags = toolkit == '/usr' ? [] : ['-isystem', toolkit / 'include']
  have_cuda = cc.has_header_symbol('cudaTypedefs.h', 'PFN_cuFuncGetParamInfo_v12040',
    args: toolkit_flags, required: get_option('cuda'))
  if have_cuda
    cuda_headers = declare_dependency(compile_args: toolkit_flags)
  endif
endif
# Few users of PyTorch have the toolkit, so pip brings the two headers: see pyproject.toml.
if get_option('python') and get_option('cuda').allowed()
  from_pip = run_command(import('python').find_installation(), '-c',
    'import nvidia.cu13 as found; print(*found.__path__, sep="\\n")', check: false)
  foreach folder : from_pip.stdout().split('\n')
    if folder != '' and import('fs').is_file(folder / 'include/cudaTypedefs.h')
      have_cuda = true
      cuda_headers = declare_dependency(compile_args: ['-isystem', folder / 'include'],
        dependencies: cuda_headers)
    endif
  endforeach
endif
# Machine code for Hopper, and PTX for any other card from Turing on.
nvcc_flags = ['-O2', '-gencode', 'arch=compute_90,code=sm_90',
              '-gencode', 'arch=compute_75,code=compute_75']
# For a shared object of native operations that uses cuBLAS or cuFFT.
have_vendor_libraries = have_cuda and nvcc.found() and cc.has_header('cublas_v2.h', dependencies: cuda_headers) \
  and cc.has_header('cufft.h', dependencies: cuda_headers)
if have_vendor_libraries
  native_flags = [nvcc_flags, '-shared', '-Xcompiler', '-fPIC',
    '-I', meson.project_source_root() / 'include', '-Xlinker', '-rpath=' + toolkit / 'lib64']
  # For one in C, which builds faster.
  cublas = declare_dependency(dependencies: cuda_headers,
    link_args: ['-L' + toolkit / 'lib64', '-Wl,-rpath,' + toolkit / 'lib64', '-lcublas', '-lcudart'])
endif

gpu_sources = files(
  'api/buffer.c',
  'api/buffer_pool.c',
  'api/device.c',
  'api/module.c',
  'api/stream.c',
  'context/context_actor.c',
  'context/turns.c',
  'core/health.c',
  'device/compiler.c',
  'device/deadline.c',
  'device/device_actor.c',
  'device/loss.c',
  'device/pause.c',
  'device/replication.c',
  'device/report.c',
  'device/stop.c',
  'device/suspects.c',
  'device/verdict.c',
  'device/warm_up.c',
  'device/worker_life.c',
  'device/workers.c',
  'ipc/compilation.c',
  'ipc/compiler_log.c',
  'ipc/process.c',
  'ipc/program.c',
  'ipc/spawner.c',
  'job/completion.c',
  'job/copy.c',
  'job/dependencies.c',
  'job/failure.c',
  'job/room.c',
  'job/tensor_map.c',
  'resource/extent.c',
  'resource/lease.c',
  'resource/memory.c',
  'resource/outcome.c',
  'resource/resource.c',
  'resource/settle.c',
  'resource/table.c',
  'stream/cancel.c',
  'stream/coalesce.c',
  'stream/contain.c',
  'stream/describe.c',
  'stream/doubt.c',
  'stream/encode.c',
  'stream/idempotence.c',
  'stream/job.c',
  'stream/kernel_actor.c',
  'stream/lane.c',
  'stream/metrics.c',
  'stream/overlap.c',
  'stream/prepare.c',
  'stream/readiness.c',
  'stream/steps.c',
  'stream/stream.c',
  'stream/submission.c',
)

# What makes a `host` module guardable: calls before each access and in each basic block, to hooks
# that are linked into it. Vectors and inlined copies would hide accesses or blur their offsets.
host_guard_sources = files('backend/host_heap.c', 'backend/host_hooks.c')
host_guard_cflags = ['-DUST_HOST_GUARDABLE', '-fno-sanitize=all',
  '-fsanitize=thread,alignment,bounds', '-fsanitize-recover=alignment,bounds',
  '-fsanitize-coverage=trace-pc', '-gdwarf-4', '-fno-lto', '-U_FORTIFY_SOURCE',
  '-D__builtin_trap=__builtin_abort', '-fno-delete-null-pointer-checks',
  '-fno-tree-vectorize', '-fno-tree-slp-vectorize',
  '-fno-builtin-memcpy', '-fno-builtin-memmove', '-fno-builtin-memset']
host_guard_wraps = '-Wl,--wrap=' + ',--wrap='.join(['memcpy', 'memmove', 'memset', 'abort',
  '__assert_fail', 'malloc', 'calloc', 'realloc', 'aligned_alloc', 'posix_memalign', 'strdup', 'free'])

worker_main = files('worker/main.c')
worker_sources = files(
  'backend/appendix.c',
  'backend/crash.c',
  'backend/cxx_names.c',
  'backend/host.c',
  'backend/host_compile.c',
  'backend/host_event.c',
  'backend/host_guard.c',
  'backend/host_launch.c',
  'backend/host_lines.c',
  'backend/host_module.c',
  'backend/host_stream.c',
  'backend/image.c',
  'backend/library.c',
  'backend/unique.c',
  'backend/variables.c',
  'ipc/spawner_server.c',
  'worker/blocking.c',
  'worker/bundle.c',
  'worker/deferred.c',
  'worker/execute.c',
  'worker/guard.c',
  'worker/launch.c',
  'worker/mirror.c',
  'worker/modules.c',
  'worker/native.c',
  'worker/notify.c',
  'worker/objects.c',
  'worker/opening.c',
  'worker/plan.c',
  'worker/plan_graphs.c',
  'worker/report.c',
  'worker/server.c',
  'worker/stopwatch.c',
  'worker/transfer.c',
)
if have_cuda
  worker_sources += files('backend/cuda.c', 'backend/cuda_driver.c', 'backend/cuda_event.c',
    'backend/cuda_graph.c', 'backend/cuda_launch.c', 'backend/cuda_compile.c', 'backend/cuda_module.c',
    'backend/cuda_guard.c', 'backend/cuda_assemble.c', 'backend/cuda_names.c')
else
  worker_sources += files('backend/cuda_absent.c')
endif
