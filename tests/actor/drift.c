/* This looks inside a ticket, since a clock could not tell drift from a busy machine. */
#include "actor/ticket/ticket.h"
#include "support/puppet.h"

TestSuite(drift, .init = fixture_start, .fini = fixture_stop, .timeout = SUITE_TIMEOUT);

#define PERIOD UST_US(300)

static ust_status start_ticking(ust_system *system, void *ticket) {
    return ust_every(system, PERIOD, 0, ticket);
}

static ust_status say_deadline(ust_system *system, void *state, const ust_message *message) {
    const ust_ticket *ticket = state;
    ust_duration deadline = ticket_at(system, ticket->id)->deadline;
    return ust_send(system, ust_inbox_actor(inbox), NUMBER, &deadline, sizeof deadline);
}

Test(drift, every_tick_is_due_a_whole_number_of_periods_after_the_last) {
    PUPPET(.start = start_ticking, .receive = say_deadline, .state_size = sizeof(ust_ticket));
    ust_duration last = *(const ust_duration *)next_message()->data;
    for (int i = 0; i < 50; i++) {
        ust_duration due = *(const ust_duration *)next_message()->data;
        cr_assert(due > last && (due - last) % PERIOD == 0);
        last = due;
    }
}
