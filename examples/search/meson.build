search_sources = files(
  'client.c',
  'dispatcher.c',
  'main.c',
  'options.c',
  'patterns.c',
  'report.c',
  'saboteur.c',
  'setup.c',
  'trace.c',
)
search = executable('search', search_sources, c_args: strict,
  dependencies: [example_deps, example_common])

# The program looks for these beside itself.
search_parts = [
  shared_module('kernels', 'host_kernels.c', name_prefix: '', c_args: strict,
    include_directories: [public_headers, '..']),
  shared_module('kernels-guarded', 'host_kernels.c', name_prefix: '', c_args: strict,
    dependencies: host_guard_dep, include_directories: '..'),
  custom_target('search-text', output: 'sources.txt',
    input: [base_sources, mailbox_sources, actor_sources, supervision_sources, gpu_sources,
            worker_sources, search_sources],
    command: [find_program('cat'), '@INPUT@'], capture: true, build_by_default: true),
]
if have_cuda
  search_parts += custom_target('search-fatbin', input: 'kernels.cu', output: 'kernels.fatbin',
    command: [nvcc, nvcc_flags, '-lineinfo', '-fatbin', '-o', '@OUTPUT@', '@INPUT@'],
    build_by_default: true)
endif

alias_target('demo', search, search_parts, worker)
