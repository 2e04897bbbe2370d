# The simulator (docs/simulator.md). Nothing here is built unless a test or a script asks for it.
simulated_cc = [cc.cmd_array(), '-std=gnu11', '-D_GNU_SOURCE', '-fsanitize=thread', '-Wno-tsan',
  '-fno-builtin', '-fno-pie', '-g', get_option('optimization') == '3' ? '-O3' : '-O1',
  get_option('invariants') ? '-DCHECK_INVARIANTS' : [],
  '-include', meson.current_source_dir() / 'prelude.h']
foreach folder : ['.', 'include', 'bench']
  simulated_cc += '-I' + meson.project_source_root() / folder
endforeach
simulated_cc += ['-idirafter', ck.get_variable(pkgconfig: 'includedir', default_value: '.')]

# Not a target's own sources, so that compile_commands.json has only their ordinary flags.
instrument = generator(find_program('env'), output: '@PLAINNAME@.o', depfile: '@PLAINNAME@.d',
  arguments: [simulated_cc, '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'])

simulated_runtime = static_library('simulated-runtime',
  instrument.process(base_sources, mailbox_sources, actor_sources,
    preserve_path_from: meson.project_source_root()),
  build_by_default: false)
simulated_machine = static_library('simulated-machine',
  'caches.c', 'cores.c', 'hooks.c', 'kernel.c', 'locks.c', 'memory.c', 'preempt.c', 'profile.c',
  'store_buffer.c',
  c_args: strict, include_directories: private_headers, pic: false, build_by_default: false)

# Linked at a fixed address, since addresses decide where threads are preempted.
simulator_dep = declare_dependency(link_with: [simulated_runtime, simulated_machine],
  link_args: '-no-pie', include_directories: private_headers, dependencies: [threads, ck])

simulate = executable('simulate', 'main.c', 'workloads.c', '../workloads/work.c',
  '../harness/child.c', '../harness/measure.c', '../harness/options.c', '../harness/print.c',
  '../harness/registry.c', '../harness/tally.c',
  instrument.process('../workloads/stage.c', '../workloads/chain.c', '../workloads/flood.c',
    '../workloads/big.c', '../workloads/skynet.c', '../workloads/kv.c', '../workloads/pipelines.c',
    '../workloads/ask.c', '../workloads/latency.c'),
  c_args: strict, include_directories: bench_headers,
  dependencies: [simulator_dep, cc.find_library('m')], build_by_default: false)
