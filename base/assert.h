/* What must hold unless the library has a bug. Test builds (-Dinvariants=true) abort where it does
 * not. Other builds compile the condition and never evaluate it, so it may change only what other
 * invariants read. */
#ifndef BASE_ASSERT_H
#define BASE_ASSERT_H

#ifdef CHECK_INVARIANTS
#include <stdio.h>
#include <stdlib.h>

static inline void invariant_check(int holds, const char *file, int line, const char *condition) {
    if (holds)
        return;
    fprintf(stderr, "understudy: %s:%d: invariant violated: %s\n", file, line, condition);
    abort();
}

#define INVARIANT(condition) invariant_check(!!(condition), __FILE__, __LINE__, #condition)
#else
#define INVARIANT(condition) ((void)sizeof(!(condition)))
#endif

#endif
