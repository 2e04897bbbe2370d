/* A prepared job in a worker. Each run of kernels in it is one graph, and the steps between those
 * are queued as any job's are. */
#ifndef GPU_WORKER_PLAN_H
#define GPU_WORKER_PLAN_H

#include "gpu/worker/server.h"

/* What a launch may have to be set anew for. Parameters share the bits below these. */
enum change { CHANGE_SCRATCH = 61, CHANGE_NEW_BUFFER, CHANGE_ALWAYS, CHANGES };

struct plan_step {
    const struct wire_step *wire;
    const struct wire_patch *patches; /* up to those of the next */
    uint64_t changes;                 /* a bit for each */
    /* Of the first step of a graph. */
    uint32_t length;
    struct backend_graph *graph;
    uint64_t version; /* the plan's, when it was last set */
};

struct plan {
    const struct wire_plan *wire;
    size_t size;
    struct wire_step *room; /* for plan_bind */

    uint8_t *forms; /* that the graphs were made for, if `has_graphs` */
    bool has_graphs;

    /* The latest submission's parameters, with addresses for buffers, and when each changed. */
    char *values;
    uint64_t scratch;
    uint64_t version, changed_at[CHANGES];

    struct plan_step steps[]; /* and one past the last */
};

/* What a graph is taken to fill of the driver's queue. */
static inline uint32_t graph_operations(uint32_t length) {
    return 1 + length / 64;
}

/* plan.c */
/* NULL without memory. */
struct plan *plan_open(int fd, size_t size);
void plan_close(struct plan *plan);
/* The job's, or NULL. */
struct plan *plan_of(const struct server *server, const struct wire_job *job);
/* The step as the submission makes it, until the next call. With none, it is a draft for the
 * plan's `forms` and `scratch`, and the buffers that are not known yet are that scratch. */
const struct wire_step *plan_bind(const struct server *server, struct plan *plan, uint32_t index,
                                  const struct wire_job *submission);

/* plan_graphs.c. These return 0, a raw error, or DESCRIBED. */
int plan_create(struct server *server, int fd, struct object *object, struct response *response);
void plan_destroy(struct server *server, struct plan *plan);
/* Makes the graphs again if the run's kernels are in other forms. */
int plan_follow_forms(struct server *server, const struct execution *run);
/* The one that begins at the run's `index`. */
int plan_launch_graph(struct server *server, const struct execution *run);

#endif
