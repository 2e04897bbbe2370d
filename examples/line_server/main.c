/* The line server from start to end. server.h has the map. */
#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "status.h"

static bool parse_port(const char *text, uint16_t *port) {
    char *end;
    long number = strtol(text, &end, 10);
    *port = (uint16_t)number;
    return number >= 0 && number <= UINT16_MAX && end != text && !*end;
}

/* Says why and returns -1 on failure. A port of 0 is replaced by the one that was chosen. */
static int listen_on(uint16_t *port) {
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(*port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
        bind(fd, (struct sockaddr *)&address, size) || listen(fd, SOMAXCONN) ||
        getsockname(fd, (struct sockaddr *)&address, &size)) {
        fprintf(stderr, "line_server: cannot listen on port %u: %s\n", *port, strerror(errno));
        return -1;
    }
    *port = ntohs(address.sin_port);
    return fd;
}

static ust_status start_tree(struct subject *tree, int listener) {
    ust_system *system = tree->system;
    ust_actor connections;
    ust_status status =
        ust_supervisor_spawn(system,
                             UST_SUPERVISOR(.name = "root", .strategy = UST_REST_FOR_ONE,
                                            .max_restarts = UST_UNLIMITED, .backoff = ACCEPT_PAUSE),
                             &tree->root);
    if (!status)
        status = ust_supervisor_spawn(
            system, UST_SUPERVISOR(.name = "connections", .supervisor = tree->root), &connections);
    if (!status)
        status = acceptor_spawn(&tree->acceptor, system, tree->root, connections, listener);
    return status;
}

static ust_status serve_until_signalled(struct subject *tree, const sigset_t *signals) {
    fflush(stdout);
    sigwait(signals, &(int){0});
    bool failed = ust_join(tree->system, tree->root, 0, NULL) == UST_OK;
    tree->stopping = true;
    ust_status status = ust_system_shutdown(tree->system, UST_SECONDS(5));
    return failed ? UST_E_FAILED : status;
}

int main(int argc, char **argv) {
    uint16_t port, status_port = 0;
    if (argc < 2 || argc > 3 || !parse_port(argv[1], &port) ||
        (argc == 3 && !parse_port(argv[2], &status_port))) {
        fputs("usage: line_server PORT [STATUS_PORT], from 1 to 65535, or 0 for any free one\n",
              stderr);
        return 2;
    }
    struct subject tree = {0};
    struct http http = {.serve = status_serve, .context = &tree};
    int listener = listen_on(&port);
    if (listener < 0 || (http.listener = listen_on(&status_port)) < 0)
        return 1;

    /* The runtime's threads block every signal, and ours inherits this, so they wait for sigwait.
     */
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);

    ust_status status = ust_system_create(
        UST_SYSTEM(.count_mail = true, .stuck_after = UST_SECONDS(1)), &tree.system);
    if (!status)
        status = start_tree(&tree, listener);
    if (!status && !http_start(&http)) {
        fprintf(stderr, "line_server: cannot serve the status pages: %s\n", strerror(errno));
        status = UST_E_OS;
    }
    if (!status) {
        printf("listening on 127.0.0.1:%u\n/metrics and /healthz are on 127.0.0.1:%u\n", port,
               status_port);
        status = serve_until_signalled(&tree, &signals);
        http_stop(&http);
    }
    if (status)
        fprintf(stderr, "line_server: %s\n", ust_explain(status));
    else
        puts("stopped");
    ust_system_destroy(tree.system);
    close(http.listener);
    close(listener);
    return status != UST_OK;
}
