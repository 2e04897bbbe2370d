/* Assertions on statuses, and waiting for a condition.
 *
 * An assert_ or cr_assert macro leaves the test, so only the test's own thread may use it. Handlers
 * and other threads use expect_ and cr_expect. */
#ifndef SUPPORT_CHECK_H
#define SUPPORT_CHECK_H

#include <criterion/criterion.h>

#include <understudy/base.h>

#ifndef __has_feature
#define __has_feature(feature) 0
#endif
#if defined(__SANITIZE_THREAD__) || __has_feature(thread_sanitizer)
#define UNDER_TSAN 1
#else
#define UNDER_TSAN 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#define UNDER_ASAN 1
#else
#define UNDER_ASAN 0
#endif

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* How long a test waits for something that is bound to happen. */
#define PATIENCE UST_SECONDS(20)
/* For TestSuite's .timeout, in seconds. */
#define SUITE_TIMEOUT 60

struct site {
    const char *file, *text;
    int line;
};
#define SITE(text_) ((struct site){.file = __FILE__, .text = (text_), .line = __LINE__})

/* Fails the test, and returns false, unless `got` is `wanted` and ust_explain contains `words`. */
bool check_status(struct site site, ust_status got, ust_status wanted, const char *words);
/* Leaves the test, which has failed, unless `passed`. */
void leave_unless(bool passed);

#define expect_status(call, wanted) ((void)check_status(SITE(#call), (call), (wanted), ""))
#define expect_ok(call) ((void)check_status(SITE(#call), (call), UST_OK, ""))
#define assert_status(call, wanted) leave_unless(check_status(SITE(#call), (call), (wanted), ""))
#define assert_ok(call) leave_unless(check_status(SITE(#call), (call), UST_OK, ""))
/* The call is refused, and the explanation contains `words`. */
#define expect_refusal(call, wanted, words) \
    ((void)check_status(SITE(#call), (call), (wanted), (words)))

/* Naps for 1 ms, or less in the first 10 ms of PATIENCE. Once `deadline` has passed it fails the
 * test and returns false. */
bool keep_waiting(struct site site, ust_duration deadline);

/* Evaluates `condition` until it holds. After PATIENCE it fails the test and leaves it. */
#define wait_until(condition)                                          \
    for (ust_duration deadline_ = ust_now() + PATIENCE; !(condition);) \
    leave_unless(keep_waiting(SITE(#condition), deadline_))

/* The same for handlers and other threads: it fails the test and goes on. */
#define block_until(condition)                                       \
    for (ust_duration deadline_ = ust_now() + PATIENCE;              \
         !(condition) && keep_waiting(SITE(#condition), deadline_);) \
    continue

#endif
