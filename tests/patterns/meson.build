core_tests += {
  'patterns': {
    'sources': files('await.c', 'drain.c', 'forward.c', 'group.c', 'router.c', 'signals.c',
      'testing.c',
      '../supervision/tree.c'),
    'library': through_api,
  },
}
if with_programs
  test('example-chat',
    executable('test-chat', 'chat.c', c_args: '-DCHAT="' + chat.full_path() + '"',
      dependencies: [test_support_dep, understudy_dep]),
    args: criterion_args, depends: chat, suite: 'examples', timeout: test_timeout)
endif
