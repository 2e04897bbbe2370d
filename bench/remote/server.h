/* A NATS server for one run, on a free port of 127.0.0.1. It dies with the run. */
#ifndef BENCH_REMOTE_SERVER_H
#define BENCH_REMOTE_SERVER_H

#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

/* A free port that stays bound between servers, so that a node which redials reaches no stranger.
 */
struct port {
    uint16_t number;
    int holder;
};

struct port port_take(void);
void port_give(struct port port);

struct server {
    pid_t pid;
    FILE *log;
    char url[32];
};

/* Skips the run if nats-server is not on PATH. */
struct server server_start(void);
/* On that port. With a `route` port it listens there for other servers, and dials `other_route`. */
struct server server_start_on(uint16_t port, uint16_t route, uint16_t other_route);
/* Reads its log up to a line with these words. */
void server_await(const struct server *server, const char *words);
void server_stop(struct server *server);

#endif
