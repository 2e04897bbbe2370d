guard_test_sources = files('card.c', 'damage.c', 'facts.c', 'host.c', 'innocence.c', 'losses.c',
  'modes.c',
  'services.c', 'stops.c')

# With this folder first in PATH, a worker's `cc` is clang.
clang = find_program('clang', required: false)
if clang.found()
  run_command('mkdir', '-p', meson.current_build_dir(), check: true)
  run_command('ln', '-sfn', clang.full_path(), meson.current_build_dir() / 'cc', check: true)
endif
