/* A real nats-server of the test's own, on a port of 127.0.0.1 that the test holds to its end. */
#ifndef CLUSTER_SERVER_H
#define CLUSTER_SERVER_H

#include <stdbool.h>
#include <stdint.h>

extern char server_url[];
extern uint16_t server_port;

/* Takes the port, and moves into a new folder for the test's files. */
void server_prepare(void);
/* Ends the server, if any, and removes the folder. */
void server_clear(void);

/* Ends the one that runs, and returns once a new one is ready. `settings` is its config file. */
void server_start(const char *settings);
void server_kill(void);
void server_freeze(void);
void server_thaw(void);
/* Starts a server that has room for a second, and then that second, with a route between them.
 * Nodes hear of the second only from the first. */
void server_start_first(void);
void server_start_second(void);
/* Has the first say that it is about to close. */
void server_give_notice(void);
/* Whether its log has these words. */
bool server_said(const char *words);

/* Runs a program to its end, which must be a success. The words have single spaces between them. */
void run_program(const char *words);
/* Writes NAME.pem, which is its own authority, and NAME.key. `host` is as "IP:127.0.0.1". */
void make_certificate(const char *name, const char *host);

#endif
