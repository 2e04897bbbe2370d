/* Reports failed checks to Criterion. Passed ones cost no message to its runner. */
#include "support/check.h"

#include <string.h>
#include <time.h>

bool check_status(struct site site, ust_status got, ust_status wanted, const char *words) {
    const char *why = ust_explain(got);
    if (got == wanted && strstr(why, words))
        return true;
    cr_expect_fail("%s:%d: %s gave %s (%d: %s), not %s (%d) %s", site.file, site.line, site.text,
                   ust_status_name(got), (int)got, why, ust_status_name(wanted), (int)wanted,
                   words);
    return false;
}

void leave_unless(bool passed) {
    if (!passed)
        criterion_abort_test();
}

bool keep_waiting(struct site site, ust_duration deadline) {
    ust_duration left = deadline - ust_now();
    if (left < 0) {
        cr_expect_fail("%s:%d: gave up waiting for %s", site.file, site.line, site.text);
        return false;
    }
    bool is_early = left <= PATIENCE && left > PATIENCE - UST_MS(10);
    nanosleep(&(struct timespec){.tv_nsec = is_early ? UST_US(100) : UST_MS(1)}, NULL);
    return true;
}
