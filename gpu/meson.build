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
# Machine code for Hopper, and PTX for any other card from Turing on.
nvcc_flags = ['-O2', '-gencode', 'arch=compute_90,code=sm_90',
              '-gencode', 'arch=compute_75,code=compute_75']
# For a shared object of native operations that uses cuBLAS or cuFFT.
have_vendor_libraries = have_cuda and cc.has_header('cublas_v2.h', dependencies: cuda_headers) \
  and cc.has_header('cufft.h', dependencies: cuda_headers)
if have_vendor_libraries
  native_flags = [nvcc_flags, '-shared', '-Xcompiler', '-fPIC',
    '-I', meson.project_source_root() / 'include', '-Xlinker', '-rpath=' + toolkit / 'lib64']
  # For one in C, which builds faster.
  cublas = declare_dependency(dependencies: cuda_headers,
    link_args: ['-L' + toolkit / 'lib64', '-Wl,-rpath,' + toolkit / 'lib64', '-lcublas', '-lcudart'])
endif

gpu_sources = files(
  'buffer.c',
  'buffer_pool.c',
  'coalesce.c',
  'compiler.c',
  'context_actor.c',
  'deadline.c',
  'device.c',
  'device_actor.c',
  'encode.c',
  'extent.c',
  'failure.c',
  'flight.c',
  'health.c',
  'ipc/compilation.c',
  'ipc/compiler_log.c',
  'ipc/descriptor.c',
  'ipc/process.c',
  'ipc/program.c',
  'ipc/spawner.c',
  'job.c',
  'job/copy.c',
  'job/dependencies.c',
  'job/room.c',
  'journal.c',
  'kernel_actor.c',
  'loss.c',
  'module.c',
  'order.c',
  'overlap.c',
  'pause.c',
  'plan.c',
  'process.c',
  'pump.c',
  'resource.c',
  'roster.c',
  'service.c',
)

worker_main = files('worker/main.c')
worker_sources = files(
  'backend/crash.c',
  'backend/host.c',
  'backend/host_compile.c',
  'backend/host_event.c',
  'backend/host_launch.c',
  'backend/host_stream.c',
  'backend/image.c',
  'backend/library.c',
  'backend/unique.c',
  'backend/variables.c',
  'ipc/spawner_server.c',
  'worker/deferred.c',
  'worker/execute.c',
  'worker/launch.c',
  'worker/native.c',
  'worker/notify.c',
  'worker/objects.c',
  'worker/opening.c',
  'worker/server.c',
  'worker/stopwatch.c',
)
if have_cuda
  worker_sources += files('backend/cuda.c', 'backend/cuda_driver.c', 'backend/cuda_event.c',
    'backend/cuda_graph.c', 'backend/cuda_compile.c', 'backend/cuda_module.c')
else
  worker_sources += files('backend/cuda_absent.c')
endif
