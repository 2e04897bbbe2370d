/* Reuse of slots. These tests look inside, to age a slot or to stop a send half way. */
#include <pthread.h>

#include "actor/api/send.h"
#include "actor/ticket/ticket.h"
#include "support/puppet.h"

/* The fixture's inbox has slot 1, so whatever is made next has slot 2. */
enum { SLOT = 2 };

static void set_up(void) {
    fixture_start_with(UST_SYSTEM(.threads = 2, .max_actors = SLOT, .max_tickets = 1));
}

TestSuite(slots, .init = set_up, .fini = fixture_stop, .timeout = SUITE_TIMEOUT);

static ust_actor occupy(ust_actor_options *options) {
    ust_actor actor;
    if (!options->receive)
        options->receive = puppet_receive;
    wait_until(ust_spawn(sys, options, &actor) == UST_OK);
    return actor;
}

static void vacate(ust_actor actor) {
    assert_ok(ust_inbox_monitor(inbox, actor, 0, NULL));
    assert_ok(ust_stop(sys, actor, UST_OK));
    cr_assert_eq(next_message()->type, UST_MSG_DOWN);
}

Test(slots, an_actor_slot_is_retired_before_its_generation_wraps) {
    *word_at(sys, SLOT) = id_make(LAST_GENERATION - 2, 0);
    for (int i = 0; i < 2; i++)
        vacate(occupy(UST_ACTOR()));
    assert_ok(ust_system_shutdown(sys, PATIENCE));
    struct table_cache cache = {0};
    cr_expect_eq(table_take(&sys->actors, &cache), 0);
    expect_status(ust_kill(sys, actor_handle(sys, id_make(0, SLOT))), UST_E_DEAD);
}

Test(slots, a_ticket_slot_is_retired_before_its_generation_wraps) {
    ticket_at(sys, 1)->state = id_make(LAST_GENERATION - 2, TICKET_FREE);
    for (int i = 0; i < 2; i++)
        vacate(occupy(UST_ACTOR()));
    expect_refusal(ust_inbox_monitor(inbox, ust_inbox_actor(inbox), 0, NULL), UST_E_LIMIT,
                   "max_tickets");
}

Test(slots, a_send_that_passed_its_check_before_the_death_does_not_reach_the_next_owner) {
    ust_actor_options *kinds[] = {UST_ACTOR(), UST_ACTOR(.capacity = 1), UST_ACTOR(.pinned = true)};
    size_t late_count = 0;
    for (size_t from = 0; from < LENGTH(kinds); from++) {
        for (size_t to = 0; to < LENGTH(kinds); to++) {
            ust_actor old = occupy(kinds[from]);
            struct message *late = NULL;
            assert_ok(send_prepare(sys, old, NUMBER, NULL, 0, 0, &late));
            vacate(old);
            ust_actor heir = occupy(kinds[to]);
            message_post(sys, old.id, late);
            cr_expect(ust_actor_equal(dead_letter_at(late_count++).to, old));
            say(heir, 1);
            expect_numbers(1, 1);
            vacate(heir);
        }
    }
}

Test(slots, a_late_send_does_not_reach_an_inbox_in_the_same_slot) {
    ust_actor old = occupy(UST_ACTOR());
    struct message *late = NULL;
    assert_ok(send_prepare(sys, old, NUMBER, NULL, 0, 0, &late));
    vacate(old);
    ust_inbox *heir = NULL;
    wait_until(ust_inbox_open(sys, &heir) == UST_OK);
    message_post(sys, old.id, late);
    assert_ok(ust_send(sys, ust_inbox_actor(heir), NUMBER + 1, NULL, 0));
    const ust_message *message = NULL;
    assert_ok(ust_inbox_receive(heir, PATIENCE, &message));
    cr_expect_eq(message->type, NUMBER + 1);
    cr_expect(ust_actor_equal(dead_letter_at(0).to, old));
}

static _Atomic int discarded;
static _Atomic bool may_discard;

static void discard_late(void *context, ust_actor to, const ust_message *message) {
    discarded++;
    block_until(may_discard);
}

static void start_with_slow_dead_letters(void) {
    fixture_start_with(UST_SYSTEM(.threads = 2, .max_actors = SLOT, .dead_letter = discard_late));
}

static void expect_slot_to_wait_for_two_dead_letters(void) {
    ust_inbox *heir = NULL;
    wait_until(discarded == 1);
    expect_refusal(ust_inbox_open(sys, &heir), UST_E_LIMIT, "max_actors");
    may_discard = true;
    say(occupy(UST_ACTOR(.capacity = 1)), 3);
    cr_expect_eq(discarded, 2);
    expect_numbers(3, 3);
}

Test(slots, a_dead_actors_slot_is_not_reused_until_its_mail_is_gone) {
    start_with_slow_dead_letters();
    ust_actor old = occupy(UST_ACTOR(.capacity = 3));
    hold(old);
    make_return(old, UST_EXIT);
    say(old, 1);
    say(old, 2);
    let_go();
    expect_slot_to_wait_for_two_dead_letters();
}

Test(slots, a_closed_inboxs_slot_is_not_reused_until_its_mail_is_gone) {
    start_with_slow_dead_letters();
    ust_inbox *old = NULL;
    assert_ok(ust_inbox_open(sys, &old));
    say(ust_inbox_actor(old), 1);
    say(ust_inbox_actor(old), 2);
    ust_inbox_close(old);
    expect_slot_to_wait_for_two_dead_letters();
}

static _Atomic uint64_t current;
static _Atomic size_t accepted, handled, misdelivered;

static ust_status check_address_and_end(ust_system *system, void *state,
                                        const ust_message *message) {
    handled++;
    misdelivered += *(const uint64_t *)message->data != ust_self(system).id;
    return UST_EXIT;
}

static void *chase(void *unused) {
    for (uint64_t id; (id = current) != UINT64_MAX; sched_yield())
        accepted += ust_send(sys, actor_handle(sys, id), NUMBER, &id, sizeof id) == UST_OK;
    return NULL;
}

Test(slots, senders_that_race_with_deaths_reach_only_the_actor_that_they_named) {
    pthread_t threads[2];
    for (size_t i = 0; i < LENGTH(threads); i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, chase, NULL), 0);
    enum { OWNERS = 300 };
    for (uint32_t i = 0; i < OWNERS; i++)
        current = occupy(UST_ACTOR(.receive = check_address_and_end, .capacity = i % 3,
                                   .pinned = i % 10 == 0))
                      .id;
    wait_until(handled == OWNERS);
    current = UINT64_MAX;
    for (size_t i = 0; i < LENGTH(threads); i++)
        pthread_join(threads[i], NULL);
    fixture_stop();
    cr_expect_eq(misdelivered, 0);
    cr_expect_eq(accepted, OWNERS + dead_letter_count());
}

/* The late message holds a place in the old mailbox until it reaches the dead letters. */
Test(slots, mail_on_its_way_to_the_last_owner_takes_no_room_from_the_next) {
    ust_actor old = occupy(UST_ACTOR(.capacity = 1));
    struct message *late = NULL;
    assert_ok(send_prepare(sys, old, NUMBER, NULL, 0, 0, &late));
    vacate(old);
    ust_actor heir = occupy(UST_ACTOR(.capacity = 1));
    hold(heir);
    say(heir, 1);
    message_post(sys, old.id, late);
    dead_letter_at(0);
    expect_status(ust_send(sys, heir, NUMBER, NULL, 0), UST_E_FULL);
    let_go();
    expect_numbers(1, 1);
}
