subdir('support')

# In parallel, Criterion lets one test's short timeout erase another's longer one.
criterion_args = ['-j1']
test_timeout = 300

# Each folder adds its programs: their sources, and which form of the library they link. Those that
# compile its inline functions are optimised as it is.
through_api = [test_props_dep, understudy_dep]
from_inside = [optimised_props_dep, internals_dep]
core_tests = {}
subdir('base')
subdir('mailbox')
subdir('actor')
subdir('supervision')
subdir('patterns')
foreach name, suite : core_tests
  test(name,
    executable('test-' + name, suite['sources'], c_args: suite.get('c_args', []),
      include_directories: private_headers, dependencies: suite['library']),
    args: criterion_args, timeout: test_timeout)
endforeach
subdir('watch')
subdir('ptx')
subdir('gpu')
subdir('demo')
subdir('released')
if with_programs and with_simulator
  subdir('simulation')
endif
if nats.found()
  subdir('cluster')
endif
if get_option('b_sanitize') == 'none'
  test('python', find_program('../python/tests/run'), timeout: 2 * test_timeout, priority: 1,
    env: {'UNDERSTUDY_MOCK_DRIVER': have_cuda ? meson.current_build_dir() / 'gpu/mock/libcuda.so.1' : ''})
endif
