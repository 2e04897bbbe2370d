/* What the tests here share. Like them, it sees only the headers of release 0.1.0. */
#ifndef RELEASED_RIG_H
#define RELEASED_RIG_H

#include <string.h>

#include <understudy/understudy.h>

#include "support/check.h"

extern ust_system *sys;
extern ust_inbox *inbox;
#define HERE UST_TO(ust_inbox_actor(inbox), 0)

void rig_start(void);
void rig_stop(void);

/* The inbox's next message, which must have this type and status. */
const ust_message *next(uint32_t type, ust_status status);
/* Waits until the request that the call has made, with the address HERE, is done. */
#define DONE(call) (assert_ok(call), (void)next(UST_MSG_COMPLETION, UST_OK))

/* Declares a struct for the library to fill. It is followed by bytes that are not the library's. */
#define GUARDED(type, name) \
    struct {                \
        type is;            \
        char guard[8];      \
    } name = {{.struct_size = sizeof(type)}, "guarded"}
#define expect_guard(name) cr_expect_str_eq((name).guard, "guarded")

#endif
