/* The calls with which a handler makes a ticket, awaits one or cancels one. */
#include "actor/lifecycle/deferral.h"
#include "actor/ticket/monitor.h"
#include "base/clock.h"

static ust_status start_timer(ust_system *system, ust_duration delay, ust_duration period,
                              uint64_t tag, ust_ticket *handle) {
    struct ticket_owner owner;
    struct ticket *ticket = NULL;
    ust_status status = caller_as_owner(system, &owner);
    if (!status)
        status = ticket_create(&owner, UST_MSG_TIMER, tag, 0, 0, &ticket);
    if (status)
        return status;
    ticket->period = period;
    return ticket_issue(&owner, ticket, timer_set(system, ticket, system_deadline(system, delay)),
                        handle);
}

ust_status ust_after(ust_system *system, ust_duration delay, uint64_t tag, ust_ticket *ticket) {
    if (delay < 0)
        return refuse(UST_E_INVALID, "the delay is negative");
    return start_timer(system, delay, 0, tag, ticket);
}

ust_status ust_every(ust_system *system, ust_duration period, uint64_t tag, ust_ticket *ticket) {
    if (period <= 0)
        return refuse(UST_E_INVALID, "the period is not positive");
    return start_timer(system, period, period, tag, ticket);
}

ust_status ust_watch_fd(ust_system *system, int fd, uint32_t events, uint64_t tag,
                        ust_ticket *ticket) {
    if (!events || events & ~(UST_FD_READ | UST_FD_WRITE | UST_FD_HANGUP))
        return refuse(UST_E_INVALID, "events is not a set of UST_FD_ flags");
    struct ticket_owner owner;
    struct ticket *made = NULL;
    ust_status status = caller_as_owner(system, &owner);
    if (!status)
        status = ticket_create(&owner, UST_MSG_FD, tag, 0, sizeof(ust_fd_event), &made);
    if (status)
        return status;
    *(ust_fd_event *)atomic_load(&made->envelope)->data =
        (ust_fd_event)UST_INIT(ust_fd_event, .fd = fd);
    made->fd_events = (uint8_t)events;
    return ticket_issue(&owner, made, reactor_watch_fd(system, made, fd), ticket);
}

ust_status ust_monitor(ust_system *system, ust_actor actor, uint64_t tag, ust_ticket *ticket) {
    struct ticket_owner owner;
    ust_status status = caller_as_owner(system, &owner);
    return status ? status : watch_death(&owner, actor, tag, ticket);
}

ust_status ust_monitor_incarnation(ust_system *system, ust_actor actor, uint64_t tag,
                                   ust_ticket *ticket) {
    struct ticket_owner owner;
    ust_status status = caller_as_owner(system, &owner);
    return status ? status : watch_incarnation(&owner, actor, tag, ticket);
}

ust_status ust_watch_room(ust_system *system, ust_actor actor, uint64_t tag, ust_ticket *ticket) {
    struct ticket_owner owner;
    ust_status status = caller_as_owner(system, &owner);
    return status ? status : watch_room(&owner, actor, tag, ticket);
}

ust_status ust_cancel(ust_system *system, ust_ticket ticket) {
    struct ticket_owner owner;
    ust_status status = caller_as_owner(system, &owner);
    if (!status)
        status = ticket_cancel(&owner, ticket);
    if (!status && UNLIKELY(actor_life(this_thread->actor) == LIFE_AWAITING))
        deferral_check_awaited(this_thread);
    return status;
}

ust_status ust_await(ust_system *system, ust_ticket ticket) {
    struct ticket_owner owner;
    ust_status status = caller_as_owner(system, &owner);
    if (!status)
        status = handle_check(system, &system->tickets, ticket.system, ticket.id);
    if (status)
        return status;
    uint64_t actual = atomic_load(&ticket_at(system, ticket.id)->owner);
    if (!ticket_is_live(system, ticket.id))
        return refuse_plainly(UST_E_STALE);
    if (actual != owner.id)
        return refuse(UST_E_INVALID, "the ticket is another actor's");
    return deferral_await(this_thread, ticket.id);
}
