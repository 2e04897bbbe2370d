neighbours = executable('neighbours',
  'client.c', 'frame.c', 'main.c', 'options.c', 'reference.c', 'service.c', 'setup.c', 'vectors.c',
  c_args: strict, dependencies: [example_deps, example_common, cc.find_library('m')])

# The program looks for these beside itself.
neighbours_parts = [
  shared_module('score_host', 'score_host.c', name_prefix: '',
    c_args: strict + ['-fno-sanitize=all'], include_directories: public_headers),
  custom_target('top-k-host', input: 'top_k_host.c', output: 'top_k_host.i',
    depfile: 'top_k_host.d', build_by_default: true,
    command: [cc.cmd_array(), '-E', '-P', '-DK=K', '-I', meson.project_source_root() / 'include',
              '-MD', '-MF', '@DEPFILE@', '-MT', '@OUTPUT@', '@INPUT@', '-o', '@OUTPUT@']),
]
neighbours_parts += import('fs').copyfile('top_k.cu')
if have_vendor_libraries
  neighbours_parts += shared_module('score_cublas', 'score_cublas.c', name_prefix: '',
    c_args: strict + ['-fno-sanitize=all'], include_directories: public_headers,
    dependencies: cublas)
endif
alias_target('example-neighbours', neighbours, neighbours_parts, worker)

if not get_option('tests').disabled()
  grading = executable('test-grading', 'test_grading.c', 'reference.c', 'vectors.c',
    c_args: strict, dependencies: [example_deps, example_common, cc.find_library('m')])
  test('example-neighbours-grading', grading, suite: 'examples')
  classes = {'host': ['Service', 'Input']}
  if have_vendor_libraries and get_option('b_sanitize') == 'none'
    classes = {'host': ['Service', 'Input', 'Nvrtc'], 'cuda': ['Service']}
  endif
  foreach backend, names : classes
    test('example-neighbours-' + backend, find_program('python3'),
      args: [files('test_neighbours.py'), neighbours, worker, backend, names],
      depends: neighbours_parts, suite: 'examples', timeout: 180)
  endforeach
endif
