# The programs look for the kernels, and for `raw`, in gpu/ beside themselves.
rig_sources = files('crowd.c', 'poison.c', 'process.c', 'rig.c')
bench_sources += rig_sources + files('roundtrip.c', 'launch.c', 'submitters.c', 'copy.c',
  'rest.c', 'window.c', 'pipeline.c', 'failover.c', 'striker.c', 'sgemm.c', 'sgemm_data.c',
  'turns.c', 'prepared.c', 'tma.c', 'tma_data.c', 'guard_cost.c', 'guard_fault.c')

rig_targets = [worker]
foreach name : ['kernels', 'guard_kernels']
  foreach build, dependency : host_builds
    rig_targets += shared_module(name + build, name + '_host.c', name_prefix: '',
      c_args: strict, dependencies: dependency)
  endforeach
endforeach
rig_targets += shared_module('sgemm_host', 'sgemm_host.c', name_prefix: '',
  c_args: strict + ['-fno-sanitize=all'], include_directories: public_headers)

cublas_flag = '-DHAVE_CUBLAS=@0@'.format(have_vendor_libraries.to_int())
bench_args += cublas_flag
raw_blas_sources = []
if have_vendor_libraries
  rig_targets += shared_module('sgemm_cublas', 'sgemm_cublas.c', name_prefix: '',
    c_args: strict + ['-fno-sanitize=all'], include_directories: public_headers,
    dependencies: cublas)
  raw_blas_sources = ['raw_sgemm.c', 'sgemm_data.c']
endif

if have_cuda
  rig_targets += custom_target('bench-kernels', input: 'kernels.cu', output: 'kernels.fatbin',
    depend_files: 'kernels.h', build_by_default: true,
    command: [nvcc, nvcc_flags, '-fatbin', '-o', '@OUTPUT@', '@INPUT@'])
  # With the PTX that Hopper's machine code comes from, so that both subjects have one origin.
  rig_targets += custom_target('guard-kernels', input: 'guard_kernels.cu',
    output: 'guard_kernels.fatbin', build_by_default: true,
    command: [nvcc, nvcc_flags, '-gencode', 'arch=compute_90,code=compute_90', '-fatbin',
              '-o', '@OUTPUT@', '@INPUT@'])
  rig_targets += custom_target('tma-kernel', input: 'tma.cu', output: 'tma.cubin',
    depend_files: ['kernels.h', 'tma.h'], build_by_default: true,
    command: [nvcc, '-gencode', 'arch=compute_90a,code=sm_90a', '-cubin', '-o', '@OUTPUT@', '@INPUT@'])
  rig_targets += executable('raw', 'raw.c', 'raw_copy.c', 'raw_launch.c', 'raw_roundtrip.c',
    'raw_pipeline.c', 'raw_prepared.c', 'raw_tma.c', 'tma_data.c', raw_blas_sources,
    'card.c', 'counter.c', 'process.c',
    '../harness/child.c', '../harness/measure.c', '../harness/tally.c',
    c_args: [strict, cublas_flag], include_directories: bench_headers,
    dependencies: [bench_dependencies, dl, cuda_headers])
endif
bench_sources += files('evaluate.c')
rig_targets += [evaluate, evaluate_parts]
if have_cuda and cc.has_header('nvrtc.h', dependencies: cuda_headers)
  rig_targets += executable('raw-candidate', 'raw_candidate.c', c_args: strict,
    link_args: ['-L' + toolkit / 'lib64', '-lnvrtc',
                '-Wl,-rpath,' + toolkit / 'lib64' + ':/usr/local/cuda/lib64'],
    dependencies: [dl, cuda_headers, cc.find_library('m')])
endif
benchmark_targets += rig_targets
