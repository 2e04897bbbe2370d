/* What the processes of a cluster run share: a request, and memory in which the services note what
 * they have really run. */
#ifndef BENCH_CHAOS_CLUSTER_LEDGER_H
#define BENCH_CHAOS_CLUSTER_LEDGER_H

#include <stdatomic.h>

#include <understudy/cluster.h>

#define SERVICE_NAME "work"

enum { MOST_REQUESTS = 1 << 22 };

/* A request is its number, and the answer is that, inverted. */
struct ledger {
    _Atomic uint32_t moves; /* that the nodes have logged */
    struct {
        _Atomic uint8_t runs, by; /* the place of the service that ran it last */
    } requests[MOST_REQUESTS];
};

/* What a service is told on its input. It answers each with a byte, and drains at the input's end.
 */
enum order { ORDER_SWAP = 's', ORDER_PAUSE = 'p', ORDER_UNEXPORT = 'u' };

/* The first bytes of its input. */
struct service_plan {
    char url[96];
    ust_duration silence;
    ust_duration work; /* for each request, or each batch */
    uint32_t batch;    /* with 0 it is a plain actor, and otherwise a batcher of this size */
    uint32_t place;
};

/* A system whose log counts moves in the ledger, and is otherwise quiet. */
ust_system *ledger_system(struct ledger *ledger);
ust_actor open_node(ust_system *system, const struct service_plan *plan);

/* The whole life of a service's process. */
int service_main(void);

#endif
