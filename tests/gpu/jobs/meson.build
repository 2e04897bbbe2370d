job_test_sources = files('blocking.c', 'dependent.c', 'launches.c', 'options.c', 'prepared.c',
  'stage.c', 'variables.c')

gpu_test_needs += shared_module('kinds', '../kernels/kinds.c', name_prefix: '',
  dependencies: host_guard_dep)
gpu_test_needs += shared_module('waits', '../kernels/waits.c', name_prefix: '',
  c_args: '-fno-sanitize=all', include_directories: public_headers)
if have_cuda and get_option('b_sanitize') == 'none'
  gpu_test_needs += custom_target(input: '../kernels/kinds.cu', output: 'kinds.fatbin',
    depend_files: '../kernels/kinds.h', build_by_default: true,
    command: [nvcc, '-O2', '-gencode=arch=compute_90,code=[sm_90,compute_90]', '--fatbin', '@INPUT@',
              '-o', '@OUTPUT@'])
endif
