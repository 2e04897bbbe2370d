# The wheel's files, which all have the tag `python-runtime`. See pyproject.toml.
interpreter = import('python').find_installation('python3', pure: false)
if not cc.has_header('Python.h', dependencies: interpreter.dependency(required: false))
  error('Python.h is missing. On Debian or Ubuntu: apt-get install python3-dev')
endif
python_headers = interpreter.dependency().as_system().partial_dependency(compile_args: true, includes: true)
package = interpreter.get_install_dir() / 'understudy'
in_wheel = {'install': true, 'install_dir': package, 'install_tag': 'python-runtime'}
stable_abi = '-DPy_LIMITED_API=0x030b0000'

# It holds the library, and exports none of it: the program may have another release loaded.
python_targets = [shared_module('_native',
  'native/calls.c', 'native/copy.c', 'native/fork_server.c', 'native/jobs.c', 'native/memory.c',
  'native/module.c', 'native/resources.c', 'native/results.c', 'native/runtime.c',
  name_prefix: '', name_suffix: 'abi3.so', c_args: [strict, stable_abi],
  dependencies: [internals_dep, python_headers], link_args: '-Wl,--exclude-libs,ALL',
  gnu_symbol_visibility: 'hidden', kwargs: in_wheel)]
python_targets += shared_module('operations', 'native/operations.c', name_prefix: '',
  c_args: [strict, stable_abi], include_directories: private_headers, dependencies: python_headers,
  kwargs: in_wheel)

# For Device: the worker, and what it compiles `host` kernels with.
foreach target : [worker, host_guard]
  python_targets += custom_target(input: target, output: '@PLAINNAME@',
    command: ['cp', '@INPUT@', '@OUTPUT@'], kwargs: in_wheel)
endforeach
install_subdir('../include/understudy', install_dir: package / 'headers', install_tag: 'python-runtime')

install_subdir('understudy', install_dir: interpreter.get_install_dir(), install_tag: 'python-runtime',
  exclude_directories: '__pycache__')

# Concurrency Kit is linked in, and its licence asks to go along.
ck_licence = '/usr/share/doc/libck-dev/copyright'
if import('fs').is_file(ck_licence)
  install_data(ck_licence, rename: 'concurrency-kit-licence', install_dir: package,
    install_tag: 'python-runtime')
endif

alias_target('python-package', python_targets)
