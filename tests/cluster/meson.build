# The fuzzer's target is listed so that it is compiled and linted; tests/cluster/fuzz runs it.
cluster_tests = executable('test-cluster', 'relay.c', 'rig.c', 'server.c', '../gpu/rig/files.c',
  envelope_source, 'decoding.c', 'envelope.c', 'fuzz_envelope.c',
  'backlogs.c', 'connections.c', 'groups.c', 'mail.c', 'monitors.c', 'strangers.c', 'tls.c',
  import('fs').copyfile('credentials.py'),
  include_directories: private_headers, dependencies: [cluster_dep, test_props_dep, nats])
test('cluster', cluster_tests, args: criterion_args, depends: worker, timeout: test_timeout)
