job_test_sources = files('options.c')
