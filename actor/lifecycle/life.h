/* An actor's life cycle. The functions that take a thread act on its actor, during that turn. */
#ifndef ACTOR_LIFECYCLE_LIFE_H
#define ACTOR_LIFECYCLE_LIFE_H

#include "actor/message/envelope.h"

/* The payload of MSG_START. */
struct start_arguments {
    ust_receive_fn receive;
    ust_status (*start)(ust_system *system, void *state);
    void (*stop)(ust_system *system, void *state, ust_status reason);
    void *state;
    struct actor_private *priv;
};

/* Where an incarnation's end came from. Only a failure in a handler can be resumed. */
enum ending { END_IN_START, END_IN_HANDLER, END_ON_REQUEST };

void actor_start(struct scheduler_thread *thread, struct message *start);
/* An unsupervised actor dies. A supervised one is suspended, and its parent told. */
void actor_end(struct scheduler_thread *thread, ust_status reason, enum ending ending);
void actor_run_command(struct scheduler_thread *thread, struct child_record *record);

/* Takes a vacant slot, and returns the id that its next owner has. */
ust_status actor_reserve(ust_system *system, uint64_t *id);
/* Makes the id stale, tells the watchers, and gives up the name and the thread. */
void actor_vacate(ust_system *system, uint64_t id, ust_status reason);
/* Frees a vacated slot. A consumer sets `owes_slot` instead, and so leaves it to the next. */
void actor_give_slot(ust_system *system, struct actor *actor);

/* Any thread. Has the actor skip its mail up to the stop request or command that the caller sends
 * or has sent. */
void actor_skip_mail(ust_system *system, uint64_t id);
/* The system's shutdown asks the actor, whose word is `word`, to stop, unless it has a parent or
 * has been asked before. */
void actor_stop_for_shutdown(ust_system *system, uint64_t id, uint64_t word, bool skip_mail);

/* The message will never be handled. */
void dead_letter(ust_system *system, struct message *message);
/* Only tells the hook, of a message that one of the library's actors could not pass on. */
void dead_letter_report(ust_system *system, ust_actor to, const ust_message *message);

static inline uint32_t actor_incarnation(const struct actor *actor) {
    return actor->priv ? actor->priv->restarts % UINT32_MAX + 1 : 1;
}

#endif
