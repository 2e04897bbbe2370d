# Brings no library with it: add understudy_dep, or internals_dep for inner parts.
test_headers = include_directories('..')
test_support = static_library('test-support', 'census.c', 'check.c', 'fixture.c', 'no_diffs.c',
  'sanitizers.c',
  include_directories: [test_headers, public_headers], dependencies: [criterion, threads])
test_support_dep = declare_dependency(link_whole: test_support,
  include_directories: [test_headers, public_headers], dependencies: [criterion, threads, jemalloc],
  compile_args: '-Wno-unused-parameter')

# Linked only into the tests that use it.
test_props = static_library('test-props', 'ledger.c', 'puppet.c', c_args: '-Wno-unused-parameter',
  include_directories: [test_headers, public_headers], dependencies: [criterion, threads])
optimised_props_dep = declare_dependency(link_with: test_props, dependencies: test_support_dep)
# Optimising Criterion's macros triples the build, and shows nothing of a library that is only called.
# ThreadSanitizer would charge for the accesses that are left in.
unoptimised = get_option('b_sanitize') == 'thread' ? [] : ['-O0']
test_props_dep = declare_dependency(dependencies: optimised_props_dep, compile_args: unoptimised)
