evaluate = executable('evaluate', 'data.c', 'description.c', 'folder.c', 'judge.c', 'main.c',
  'report.c', 'trial.c',
  c_args: strict, dependencies: [example_deps, example_common, cc.find_library('m')])
subdir('built_in')
alias_target('example-evaluate', evaluate, worker)

if not get_option('tests').disabled()
  test('example-evaluate', find_program('python3'), args: [files('test_evaluate.py'), evaluate],
    depends: worker, suite: 'examples', timeout: 300)
endif
