/* The words for states and roles, which every format shares. */
#ifndef WATCH_LABELS_H
#define WATCH_LABELS_H

#include <understudy/snapshot.h>

#include "actor/core/component.h"

enum { ACTOR_STATES = UST_ACTOR_RESTARTING + 1 };

const char *label_of_role(ust_actor_role role);
const char *label_of_state(ust_actor_state state);
const char *label_of_health(ust_health health);
const char *label_of_backend(ust_backend backend);
const char *label_of_component(enum component_kind kind);

/* An id, as the log also writes it. */
#define ID_FORMAT "%u.%u"
#define ID_PARTS(id) (uint32_t)(id), (uint32_t)((id) >> 32)

#endif
