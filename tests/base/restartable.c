/* Plain stores under a token, and its revocation. */
#include "base/restartable.h"

#include <pthread.h>

#include "support/check.h"

enum { TOKEN = 7, REVOCATIONS = 2000, ADDS_PER_REVOCATION = 100 };

static _Atomic uint64_t word = TOKEN;

static struct ownership_token own_token(void) {
    return (struct ownership_token){
        .word = &word, .value = TOKEN, .sequence = restartable_sequence()};
}

static void register_or_skip(void) {
    if (!restartable_register())
        cr_skip_test("restartable sequences are not available");
}

TestSuite(restartable, .timeout = SUITE_TIMEOUT);

Test(restartable, a_store_needs_the_token_and_the_expected_value) {
    register_or_skip();
    struct ownership_token token = own_token();
    unsigned indices[] = {1, 9};
    void *pointer = NULL;
    wait_until(owner_swap_index(&token, indices, 1, 2));
    wait_until(owner_swap_pointer(&token, &pointer, NULL, indices));
    cr_expect_not(owner_swap_index(&token, indices, 1, 3));
    cr_expect_not(owner_swap_pointer(&token, &pointer, NULL, &token));
    word = 0;
    cr_expect_not(owner_swap_index(&token, indices, 2, 3));
    cr_expect_not(owner_swap_pointer(&token, &pointer, indices, NULL));
    cr_expect(indices[0] == 2 && indices[1] == 9);
    cr_expect_eq(pointer, indices);
}

static _Atomic unsigned counter;
static _Atomic bool over;

static void *add_plainly(void *added) {
    struct ownership_token token = own_token();
    while (!over) {
        unsigned seen = counter;
        *(unsigned *)added += owner_swap_index(&token, &counter, seen, seen + 1);
    }
    return NULL;
}

Test(restartable, no_store_lands_after_a_revocation) {
    register_or_skip();
    unsigned added = 0;
    pthread_t holder;
    cr_assert_eq(pthread_create(&holder, NULL, add_plainly, &added), 0);
    for (int i = 0; i < REVOCATIONS; i++) {
        unsigned before = counter;
        word = TOKEN;
        block_until(counter != before);
        word = 0;
        restartable_interrupt_all();
        for (int j = 0; j < ADDS_PER_REVOCATION; j++)
            counter++;
    }
    over = true;
    pthread_join(holder, NULL);
    cr_expect_eq(counter, added + REVOCATIONS * ADDS_PER_REVOCATION);
}
