ptx_tests = files('execute.c', 'machine.c', 'rig.c', 'written.c')
ptx_test_args = ['-DBUILT="@0@"'.format(meson.current_build_dir())]
ptx_test_needs = []
# Before 12.8, nvcc has no --compress-mode.
if have_cuda and cc.get_define('CUDA_VERSION', prefix: '#include <cuda.h>',
    dependencies: cuda_headers).to_int() >= 12080
  ptx_tests += files('compiled.c')
  ptx_test_args += '-DPTXAS="@0@"'.format(toolkit / 'bin/ptxas')
  as_ptx = ['--ptx', '-arch=compute_80']
  built = {
    'kernels.ptx': ['kernels.cu', as_ptx, '-lineinfo'],
    'debug.ptx': ['kernels.cu', as_ptx, '-G'],
    'loops.ptx': ['loops.cu', as_ptx],
    'guard_kernels.ptx': ['../../bench/gpu/guard_kernels.cu', as_ptx],
  }
  foreach mode : ['default', 'speed', 'none']
    built += {mode + '.fatbin': ['empty.cu', '--fatbin', '--compress-mode=' + mode,
      '-gencode=arch=compute_80,code=[sm_80,compute_80]', '-gencode=arch=compute_90a,code=compute_90a']}
  endforeach
  foreach name, words : built
    command = [nvcc, '-w', '@INPUT@', '-o', '@OUTPUT@']
    foreach i : range(1, words.length())
      command += words[i]
    endforeach
    ptx_test_needs += custom_target('ptx-test-' + name, input: words[0], output: name,
      command: command, build_by_default: true)
  endforeach
endif
test('ptx',
  executable('test-ptx', ptx_tests, c_args: ptx_test_args, include_directories: private_headers,
    dependencies: [test_support_dep, internals_dep]),
  args: criterion_args, depends: ptx_test_needs, timeout: test_timeout)
