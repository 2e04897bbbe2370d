# A subfolder adds a suite (see suite.h) to the program through bench_sources, bench_args and
# bench_dependencies, and anything else that a run needs built through benchmark_targets.
bench_headers = include_directories('.')
bench_sources = files(
  'harness/child.c',
  'harness/memory.c',
  'harness/main.c',
  'harness/measure.c',
  'harness/options.c',
  'harness/print.c',
  'harness/registry.c',
  'harness/tally.c',
  'peers/peers.c',
  'workloads/stage.c',
  'workloads/chain.c',
  'workloads/flood.c',
  'workloads/big.c',
  'workloads/ask.c',
  'workloads/work.c',
  'workloads/kv.c',
  'workloads/pipelines.c',
  'workloads/skynet.c',
  'workloads/footprint.c',
  'workloads/restart.c',
  'workloads/parallel.c',
  'workloads/latency.c',
  'workloads/scale.c',
  'workloads/scale_supervision.c',
  'workloads/scale_notices.c',
  'workloads/scale_timers.c',
  'workloads/scale_patterns.c',
  'workloads/watch.c',
)
bench_args = [
  '-DPEER_SCRIPT="@0@"'.format(meson.current_source_dir() / 'peers/peer'),
  '-DPEER_BUILD_DIR="@0@"'.format(meson.current_build_dir() / 'peers'),
]
bench_dependencies = [understudy_dep, jemalloc, cc.find_library('m')]
benchmark_targets = []

# Subfolders go here, ahead of the program.
subdir('gpu')
subdir('remote')
with_simulator = (host_machine.cpu_family() == 'x86_64' and cc.get_id() == 'gcc' and
  cc.version().version_compare('>= 11') and get_option('b_sanitize') == 'none')
if with_simulator
  subdir('simulator')
endif

# Not in a subdir, whose build folder would have the program's name.
chaos = executable('chaos', rig_sources, 'harness/measure.c',
  'chaos/census.c', 'chaos/main.c', 'chaos/score.c', 'chaos/storm.c', 'chaos/volley.c',
  c_args: strict + (get_option('b_sanitize') == 'none' ? [] : ['-DSANITIZED']),
  include_directories: bench_headers, dependencies: bench_dependencies)
benchmark_targets += chaos
if nats.found()
  chaos_cluster = executable('chaos-cluster', 'gpu/process.c', 'harness/measure.c',
    'remote/server.c', 'chaos/census.c', 'chaos/cluster/faults.c', 'chaos/cluster/fleet.c',
    'chaos/cluster/load.c', 'chaos/cluster/main.c', 'chaos/cluster/overload.c',
    'chaos/cluster/planned.c', 'chaos/cluster/service.c',
    c_args: strict, include_directories: bench_headers,
    dependencies: [bench_dependencies, cluster_dep])
  alias_target('cluster-chaos', chaos_cluster, worker)
  if get_option('b_sanitize') == 'none' # a sanitizer's own memory would count as growth
    test('chaos-cluster', chaos_cluster, args: ['--times', '8', '--seconds', '1'], depends: worker,
      suite: 'bench', timeout: 300)
  endif
endif

bench = executable('bench', bench_sources, c_args: strict + bench_args,
  include_directories: bench_headers, dependencies: bench_dependencies)
benchmark_targets += bench
alias_target('benchmarks', benchmark_targets)

test('bench', find_program('python3'), args: [files('test_bench.py'), bench], suite: 'bench',
  depends: rig_targets, timeout: 300)
gpu_programs = {'chaos': 'Chaos'}
if get_option('b_sanitize') != 'thread' # they would take a minute
  gpu_programs += {'gpu-benchmarks': 'Benchmarks'}
endif
foreach name, tests : gpu_programs
  test(name, find_program('python3'), args: [files('gpu/test_programs.py'), bench, chaos, tests],
    depends: rig_targets, suite: 'bench', timeout: 300)
endforeach
if nats.found()
  test('remote-benchmark', find_program('python3'), args: [files('remote/test_remote.py'), bench],
    depends: remote_targets, suite: 'bench', timeout: 300)
endif
