conversations = executable('conversations', 'main.c', 'service.c', c_args: strict,
  dependencies: [example_deps, example_common])

# The program looks for these beside itself.
conversations_parts = []
foreach build, dependency : host_builds
  conversations_parts += shared_module('kernels' + build, 'host_kernels.c', name_prefix: '',
    c_args: strict, dependencies: dependency)
endforeach
if have_cuda
  conversations_parts += custom_target('conversations-fatbin', input: 'kernels.cu',
    output: 'kernels.fatbin', depend_files: 'model.h', build_by_default: true,
    command: [nvcc, nvcc_flags, '-lineinfo', '-fatbin', '-o', '@OUTPUT@', '@INPUT@'])
endif
alias_target('example-conversations', conversations, conversations_parts, worker)

if not get_option('tests').disabled()
  test('example-conversations', find_program('python3'),
    args: [files('../test_examples.py'), conversations, 'Conversations'],
    depends: [conversations_parts, worker], suite: 'examples', timeout: 120)
endif
