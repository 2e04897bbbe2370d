/* Nicknames are leases: each is free again as soon as its holder ends, however it does. */
#include <stdlib.h>
#include <string.h>

#include "chat.h"

struct lease {
    struct lease *next;
    ust_actor holder;
    struct nickname name;
};

/* Where the holder's lease is in the list, or else the list's end. */
static struct lease **place_of(struct lease **place, ust_actor holder) {
    while (*place && !ust_actor_equal((*place)->holder, holder))
        place = &(*place)->next;
    return place;
}

static void end_lease(struct lease **place) {
    struct lease *ended = *place;
    if (ended)
        *place = ended->next;
    free(ended);
}

static ust_status claim(ust_system *system, struct lease **leases, ust_actor holder,
                        const struct nickname *name) {
    for (const struct lease *lease = *leases; lease; lease = lease->next)
        if (strcmp(lease->name.text, name->text) == 0)
            return ust_actor_equal(lease->holder, holder) ? UST_OK : UST_E_NAME_TAKEN;
    struct lease **place = place_of(leases, holder);
    if (!*place) {
        ust_status status = ust_monitor_incarnation(system, holder, 0, NULL);
        if (status || !(*place = calloc(1, sizeof **place)))
            return status ? status : UST_E_NO_MEMORY;
    }
    (*place)->holder = holder;
    (*place)->name = *name;
    return UST_OK;
}

static ust_status receive(ust_system *system, void *state, const ust_message *message) {
    struct lease **leases = state;
    if (message->type == UST_MSG_DOWN) {
        end_lease(place_of(leases, message->from));
        return UST_OK;
    }
    const struct nickname *name = UST_PAYLOAD(system, message, struct nickname);
    if (name)
        ust_reply(system, message->request, claim(system, leases, message->from, name), name,
                  sizeof *name);
    return UST_OK;
}

static void stop(ust_system *system, void *state, ust_status reason) {
    (void)system, (void)reason;
    for (struct lease **leases = state; *leases;)
        end_lease(leases);
}

ust_actor_options names_options(void) {
    return (ust_actor_options)UST_INIT(ust_actor_options, .name = "names", .receive = receive,
                                       .state_size = sizeof(struct lease *), .stop = stop);
}
