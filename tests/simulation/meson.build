scenarios = static_library('scenarios', 'ledger.c', 'mail.c', 'main.c', 'scenario.c', 'timers.c',
  'traffic.c', 'waits.c',
  c_args: [strict, '-ftree-vectorize'], include_directories: private_headers, pic: false)
simulation = executable('test-simulation', link_whole: scenarios, dependencies: simulator_dep)
test('simulation', simulation, args: ['1', '300'], timeout: test_timeout)
test('simulated-faults', find_program('faults'),
  args: [scenarios, simulated_runtime, simulated_machine, simulated_cc], timeout: test_timeout)
test('simulated-benchmark', find_program('benchmark'), args: simulate, timeout: test_timeout)
# scripts/test builds the default targets, and `simulate` is not one.
custom_target(output: 'simulate.built', command: ['touch', '@OUTPUT@'], depends: simulate,
  build_by_default: true)
