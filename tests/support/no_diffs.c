/* Criterion starts libgit2 in each test's process, for diffs that our assertions never print. That
 * parses every certificate on the machine, which costs more than most tests do, and it starts
 * OpenSSL before the library can. These take the place of the two calls. */

int git_libgit2_init(void) {
    return 1;
}

int git_libgit2_shutdown(void) {
    return 0;
}
