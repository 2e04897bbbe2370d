gpu_test_needs += shared_module('libcuda', 'driver.c', 'driver_launches.c',
  name_prefix: '', name_suffix: 'so.1',
  include_directories: test_headers, dependencies: [internals_dep, cuda_headers])
old_toolkit = shared_module('toolkit', 'toolkit.c')
