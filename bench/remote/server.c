/* Starting the server, which says in its log which port it has picked. */
#include "server.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "suite.h"

struct port port_take(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (holder < 0 || setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
        bind(holder, (struct sockaddr *)&address, sizeof address) ||
        getsockname(holder, (struct sockaddr *)&address, &(socklen_t){sizeof address}))
        bench_quit(BENCH_FAILED, "cannot take a port: %s", strerror(errno));
    return (struct port){ntohs(address.sin_port), holder};
}

void port_give(struct port port) {
    close(port.holder);
}

static _Noreturn void be_server(int log, char *const *arguments) {
    if (dup2(log, STDERR_FILENO) >= 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0)
        execvp(*arguments, arguments);
    _exit(errno == ENOENT || errno == EACCES ? BENCH_SKIPPED : BENCH_FAILED);
}

struct server server_start(void) {
    return server_start_on(0, 0, 0);
}

struct server server_start_on(uint16_t port, uint16_t route, uint16_t other_route) {
    static const char listening[] = "connections on 127.0.0.1:";
    char number[8], own[32], other[32];
    snprintf(number, sizeof number, "%d", port ? port : -1);
    snprintf(own, sizeof own, "nats://127.0.0.1:%u", route);
    snprintf(other, sizeof other, "nats://127.0.0.1:%u", other_route);
    char *const arguments[] = {
        "nats-server",    "-a",    "127.0.0.1", "-p",  number, route ? "--cluster" : NULL, own,
        "--cluster_name", "chaos", "--routes",  other, NULL};
    int ends[2], status = 0;
    struct server server = {.pid = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1};
    if (server.pid == 0)
        be_server(ends[1], arguments);
    if (server.pid < 0 || !(server.log = fdopen(ends[0], "r")))
        bench_quit(BENCH_FAILED, "cannot start nats-server: %s", strerror(errno));
    close(ends[1]);
    char line[256] = "";
    while (fgets(line, sizeof line, server.log)) {
        const char *found = strstr(line, listening);
        if (!found)
            continue;
        snprintf(server.url, sizeof server.url, "nats://127.0.0.1:%hu",
                 (unsigned short)strtoul(found + strlen(listening), NULL, 10));
        return server;
    }
    if (waitpid(server.pid, &status, 0) > 0 && WEXITSTATUS(status) == BENCH_SKIPPED)
        bench_quit(BENCH_SKIPPED, "nats-server is not on PATH");
    bench_quit(BENCH_FAILED, "nats-server did not start: %s", line);
}

void server_await(const struct server *server, const char *words) {
    for (char line[256]; fgets(line, sizeof line, server->log);)
        if (strstr(line, words))
            return;
    bench_quit(BENCH_FAILED, "nats-server has ended");
}

void server_stop(struct server *server) {
    kill(server->pid, SIGKILL);
    waitpid(server->pid, NULL, 0);
    fclose(server->log);
}
