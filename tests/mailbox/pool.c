/* Memory for messages, and the ceiling on it. */
#include "mailbox/pool.h"

#include <string.h>

#include "support/check.h"
#include "support/ledger.h"

enum { CEILING = 8 << 20, LARGEST_CLASS = POOL_LARGEST / POOL_GRAIN - 1 };

static const struct heap heap = {LEDGER_HOOKS};
static struct pool pool;
static struct pool_cache ours, theirs;

static void set_up(void) {
    pool_init(&pool, &heap, CEILING);
    pool_cache_init(&ours, &pool);
    pool_cache_init(&theirs, &pool);
}

TestSuite(pool, .init = set_up, .timeout = SUITE_TIMEOUT);

static void *take(unsigned size_class, enum pool_limit limit) {
    void *item = pool_take(&ours, size_class);
    if (!item && pool_refill(&ours, size_class, limit) == UST_OK)
        item = pool_take(&ours, size_class);
    return item;
}

static void expect_all_returned(void) {
    pool_cache_flush(&ours);
    pool_cache_flush(&theirs);
    cr_expect_eq(pool.bytes, 0);
    cr_expect(pool_cache_destroy(&ours) && pool_cache_destroy(&theirs));
    cr_expect_eq(ledger.live, 0);
}

Test(pool, items_of_every_class_do_not_overlap) {
    static unsigned char *items[POOL_CLASSES * 100];
    for (size_t i = 0; i < LENGTH(items); i++) {
        items[i] = take(i % POOL_CLASSES, POOL_LIMITED);
        memset(items[i], (int)(i % 251), pool_item_size(i % POOL_CLASSES));
    }
    size_t damaged = 0;
    for (size_t i = 0; i < LENGTH(items); i++) {
        size_t last = pool_item_size(i % POOL_CLASSES) - 1;
        damaged += items[i][0] != i % 251 || items[i][last] != i % 251;
        pool_give(i % 3 ? &ours : &theirs, items[i], i % POOL_CLASSES);
    }
    cr_expect_eq(damaged, 0);
    expect_all_returned();
}

Test(pool, the_ceiling_refuses_until_another_thread_gives_memory_back) {
    static void *items[CEILING / POOL_LARGEST + 1];
    size_t count = 0;
    while (count < LENGTH(items) && (items[count] = take(LARGEST_CLASS, POOL_LIMITED)))
        count++;
    cr_assert(count < LENGTH(items) && count > LENGTH(items) * 9 / 10);
    expect_status(pool_refill(&ours, 0, POOL_LIMITED), UST_E_OVERLOADED);
    cr_expect_not(pool_charge(&ours, 1, POOL_LIMITED));
    expect_ok(pool_refill(&ours, 0, POOL_UNLIMITED));
    while (count)
        pool_give(&theirs, items[--count], LARGEST_CLASS);
    expect_ok(pool_refill(&ours, 1, POOL_LIMITED));
    cr_expect_not(pool_charge(&ours, SIZE_MAX, POOL_LIMITED));
    expect_all_returned();
}

Test(pool, a_block_is_freed_by_the_second_trim_that_finds_it_empty) {
    pool_give(&ours, take(0, POOL_LIMITED), 0);
    pool_cache_flush(&ours);
    pool_trim(&ours);
    cr_expect_eq(ledger.live, 1);
    pool_trim(&ours);
    cr_expect_eq(ledger.live, 0);
}

Test(pool, an_item_that_was_never_given_back_is_noticed) {
    void *item = take(0, POOL_LIMITED);
    pool_cache_flush(&ours);
    cr_expect_not(pool_cache_destroy(&ours));
    pool_give(&ours, item, 0);
    expect_all_returned();
}

Test(pool, a_failed_refill_charges_nothing) {
    ledger.fail_at = 1;
    expect_status(pool_refill(&ours, 0, POOL_LIMITED), UST_E_NO_MEMORY);
    expect_all_returned();
}
