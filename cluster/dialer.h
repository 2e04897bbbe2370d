/* Which servers a node dials, and with what: the client's options, the PEM files as they now are,
 * and the servers that others have advertised. For one thread at a time. */
#ifndef CLUSTER_DIALER_H
#define CLUSTER_DIALER_H

#include "cluster/connection.h"

struct dialer {
    ust_node_options given; /* whose strings are in the next */
    char *strings;
    natsOptions *options;
    uint64_t files;  /* their stamp, as `options` has them */
    bool has_failed; /* at the latest dial */
    char **advertised;
    int advertised_count;
    size_t turns;
    struct lame_duck *lame_duck;
};

/* It needs dialer_destroy even on failure. */
ust_status dialer_init(struct dialer *dialer, const ust_node_options *given, char *why);
void dialer_destroy(struct dialer *dialer);

/* Tries the listed servers, and then the next advertised one. `is_connected` says that another
 * connection of this dialer's is open. Blocks. */
ust_status dialer_dial(struct dialer *dialer, struct connection *connection, bool is_connected,
                       char *why);
/* Keeps the servers that this connection, broken or not, has been told of. */
void dialer_learn(struct dialer *dialer, const struct connection *connection);
/* Whether its server has said that it is about to close: its lame-duck notice. */
bool dialer_has_notice(const struct dialer *dialer, const struct connection *connection);

#endif
