/* Signals as messages, with no signal handler. */
#ifndef UNDERSTUDY_SIGNALS_H
#define UNDERSTUDY_SIGNALS_H

#include "actor.h"

/* Spawns an actor that sends `to` a message of `type`, with the signal's number in an int, each
 * time the process gets `signal`. It ends when `to` finally does, or by ust_stop. `relay` may be
 * NULL.
 *
 * This blocks the signal in the calling thread, for good. It must be blocked in every thread, and
 * the runtime's block it already: so call this from main before you start threads of your own,
 * which inherit the mask, as do child processes. A signal that is sent to one thread, as by raise,
 * is not relayed. Not from a handler. */
UST_API ust_status ust_signal_relay(ust_system *system, int signal, ust_actor to, uint32_t type,
                                    ust_actor *relay);

#endif
