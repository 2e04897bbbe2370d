/* The processes of one event: services, and this one as their caller. Failures end the run. */
#ifndef BENCH_CHAOS_CLUSTER_FLEET_H
#define BENCH_CHAOS_CLUSTER_FLEET_H

#include <sys/types.h>

#include "ledger.h"

enum { SERVICES = 3 };

struct fleet {
    struct service_plan plan;
    int ledger_fd;
    struct ledger *ledger;
    struct {
        pid_t pid; /* 0 while there is none */
        int socket;
    } services[SERVICES];
    ust_system *system;
    ust_actor node, remote;
};

/* Returns once the caller knows every service. */
void fleet_open(struct fleet *fleet, const struct service_plan *plan, uint32_t attempts);
void fleet_close(struct fleet *fleet);

/* Each returns when it is done. */
void fleet_start(struct fleet *fleet, uint32_t place);
void fleet_order(struct fleet *fleet, uint32_t place, enum order order);
void fleet_stop(struct fleet *fleet, uint32_t place);
void fleet_kill(struct fleet *fleet, uint32_t place);

/* Waits until the caller knows so many that serve. */
void fleet_await_servers(const struct fleet *fleet, size_t count);
/* One of the caller's node, by its key in a snapshot's JSON. */
int64_t fleet_figure(const struct fleet *fleet, const char *key);

/* Naps briefly, or ends the run if `what` has been awaited `since` too long ago. */
void keep_waiting(ust_duration since, const char *what);
#define AWAIT(condition, what)                           \
    for (ust_duration since_ = ust_now(); !(condition);) \
    keep_waiting(since_, what)

#endif
