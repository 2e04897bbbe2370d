/* The library's calls that send, each entered in the ledger. `inbox` is NULL for an actor. */
#ifndef SIMULATION_MAIL_H
#define SIMULATION_MAIL_H

#include "ledger.h"

enum mail_type { NOTE = 1, TOKEN, QUESTION, IGNORED_QUESTION, BLOCKING_QUESTION, LAST_WORD };

/* The front of a payload, whose other bytes follow from `id`. */
struct header {
    uint32_t id;
    uint16_t hops;
    uint8_t home, witness; /* of a token: the first of its circle, and whom it sends notes */
};

/* These two return what to wait for, or NULL if the call was refused. */
struct entry *mail_send(struct agent *self, struct agent *to, enum mail_type type,
                        struct header header);
struct entry *mail_ask(struct agent *self, ust_inbox *inbox, struct agent *to, enum mail_type type);
void mail_ask_and_wait(struct agent *self, struct agent *to);
void mail_answer(struct agent *self, const ust_message *question);
void mail_monitor(struct agent *self, ust_inbox *inbox, struct agent *watched);
void mail_stop(struct agent *self, struct agent *to);

/* Checks the payload. */
struct header mail_read(const ust_message *message);
/* For a UST_MSG_REPLY. */
void mail_receive_outcome(struct agent *self, const ust_message *message);

#endif
