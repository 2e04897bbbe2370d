evaluate = executable('evaluate', 'data.c', 'description.c', 'folder.c', 'judge.c', 'main.c',
  'report.c', 'trial.c',
  c_args: strict, dependencies: [example_deps, example_common, cc.find_library('m')])
subdir('built_in')
subdir('stand_ins')
evaluate_parts = [stand_ins, import('fs').copyfile('sweep.cu')]
alias_target('example-evaluate', evaluate, worker, evaluate_parts)

if not get_option('tests').disabled()
  # It has one thread, so the test that replaces workers is all that could show a race.
  only = get_option('b_sanitize') == 'thread' ? ['-k', 'no_candidate_changes'] : []
  test('example-evaluate', find_program('python3'),
    args: [files('test_evaluate.py'), evaluate, only],
    depends: [worker, evaluate_parts], suite: 'examples', timeout: 300)
endif
