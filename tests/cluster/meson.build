# Release 0.1.0's cluster library, from the history, for its nodes to work beside today's.
released_cluster = custom_target(output: 'released-cluster.so', env: {'CC': ' '.join(cc.cmd_array())},
  command: [find_program('build_release'), '@OUTPUT@', nats.get_variable('includedir'),
            nats.get_variable('libdir')])

# The fuzzer's target is listed so that it is compiled and linted; tests/cluster/fuzz runs it.
cluster_tests = executable('test-cluster', 'crowd.c', 'relay.c', 'rig.c', 'server.c',
  '../gpu/rig/files.c', envelope_source, 'decoding.c', 'envelope.c', 'fuzz_envelope.c',
  '../../services/admission.c', 'admission.c',
  'backlogs.c', 'blame.c', 'connections.c', 'drains.c', 'groups.c', 'mail.c', 'monitors.c',
  'outages.c', 'overload.c', 'placement.c', 'releases.c', 'rollouts.c', 'strangers.c', 'tls.c',
  import('fs').copyfile('credentials.py'),
  include_directories: private_headers, dependencies: [cluster_dep, test_props_dep, nats, dl])
test('cluster', cluster_tests, args: criterion_args, depends: [worker, released_cluster],
  timeout: test_timeout)
