# A second library, on the public API and actor/core/component.h. It has its own copy of three helpers.
envelope_source = files('envelope.c')
cluster_internals = static_library('understudy-cluster-internals',
  envelope_source, 'calls.c', 'connection.c', 'dialer.c', 'drain.c', 'export_calls.c', 'exports.c',
  'heartbeats.c', 'io_thread.c', 'listing.c', 'node.c', 'peers.c', 'placement.c', 'probe.c',
  'proxy.c', 'replies.c', 'retry.c', 'serving.c', 'session.c', 'traffic.c',
  '../base/options.c', '../base/thread.c', '../services/admission.c',
  c_args: [strict, tuning], include_directories: private_headers,
  dependencies: [threads, nats], gnu_symbol_visibility: 'hidden', pic: true)

cluster_library = shared_library('understudy-cluster', link_whole: cluster_internals,
  dependencies: [understudy_dep, nats],
  link_args: '-Wl,--version-script=' + version_script, link_depends: version_script,
  version: meson.project_version(), install: true, install_rpath: '$ORIGIN')
alias_target('cluster-library', cluster_library)
cluster_archive = static_library('understudy-cluster',
  custom_target(output: 'understudy-cluster.o', command: localise,
    input: custom_target(output: 'prelinked.o', command: prelink, input: cluster_internals)),
  dependencies: [archive_dep, nats], pic: true, install: true)

install_headers('../include/understudy/cluster.h', subdir: 'understudy')
pkgconfig.generate(cluster_library, description: 'Understudy actors across machines, over NATS',
  requires: 'understudy = ' + meson.project_version(), requires_private: nats)

cluster_dep = declare_dependency(link_with: cluster_library, dependencies: understudy_dep)
meson.override_dependency('understudy-cluster', cluster_dep, static: false)
meson.override_dependency('understudy-cluster',
  declare_dependency(link_with: cluster_archive, dependencies: [archive_dep, nats]), static: true)
