/* An inbox is a slot whose mailbox a plain thread consumes. */
#ifndef ACTOR_API_INBOX_H
#define ACTOR_API_INBOX_H

#include <understudy/inbox.h>

#include "actor/ticket/ticket.h"

struct ust_inbox {
    /* The thread that uses it. */
    struct ticket_owner owner;
    struct list tickets;
    bool consuming;             /* it holds the right to consume the mailbox */
    struct message_queue taken; /* out of the mailbox, and yet to be received */
    struct message *current;
    ust_message view;

    struct inbox_signal signal;
    struct node node; /* under the system's lock */
};

/* An inbox with no descriptor, in the caller's memory, for the length of a blocking call. */
ust_status inbox_init(ust_system *system, ust_inbox *inbox);
void inbox_finish(ust_inbox *inbox);
ust_status inbox_receive(ust_inbox *inbox, ust_duration deadline);

void inbox_signal_all(ust_system *system);
void inbox_close_all(ust_system *system);

#endif
