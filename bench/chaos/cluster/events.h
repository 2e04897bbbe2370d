/* What is done to a cluster under load. Each event starts its own servers and services. */
#ifndef BENCH_CHAOS_CLUSTER_EVENTS_H
#define BENCH_CHAOS_CLUSTER_EVENTS_H

#include <understudy/base.h>

struct size {
    int64_t times;         /* of an event that is repeated */
    ust_duration overload; /* how long that lasts */
};

enum { MOST_FIGURES = 8 };

/* Outside `least` and `most`, it fails the run. */
struct figure {
    const char *name;
    int64_t value, least, most;
};
#define SHOWN(name, value) \
    { (name), (value), INT64_MIN, INT64_MAX }
#define NONE(name, value) \
    { (name), (value), 0, 0 }

/* Up to the first with no name. */
struct figures {
    struct figure at[MOST_FIGURES];
};

/* planned.c */
struct figures restart_nodes(struct size size);
struct figures roll_out(struct size size);
struct figures retire_servers(struct size size);
/* faults.c */
struct figures freeze_node(struct size size);
struct figures kill_node(struct size size);
struct figures restart_server(struct size size);
/* overload.c */
struct figures overload_actors(struct size size);
struct figures overload_batchers(struct size size);

#endif
