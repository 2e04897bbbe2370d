#include "fleet.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <understudy/snapshot.h>

#include "gpu/process.h"

#define PATIENCE UST_SECONDS(60)

void keep_waiting(ust_duration since, const char *what) {
    if (ust_now() - since > PATIENCE)
        bench_quit(BENCH_FAILED, "waited too long for %s", what);
    bench_sleep(UST_MS(2));
}

static void tell(const struct fleet *fleet, uint32_t place, const void *bytes, size_t size) {
    int socket = fleet->services[place].socket;
    if (send(socket, bytes, size, MSG_NOSIGNAL) != (ssize_t)size ||
        read(socket, &(char){0}, 1) != 1)
        bench_quit(BENCH_FAILED, "a service has failed");
}

static _Noreturn void be_service(int socket, int ledger) {
    if (dup2(socket, STDIN_FILENO) >= 0 && dup2(socket, STDOUT_FILENO) >= 0 &&
        dup2(ledger, INHERITED_FD) >= 0 && fcntl(INHERITED_FD, F_SETFD, 0) == 0 &&
        prctl(PR_SET_PDEATHSIG, SIGKILL) == 0)
        execl("/proc/self/exe", "chaos-cluster", "--serve", NULL);
    _exit(BENCH_FAILED);
}

void fleet_start(struct fleet *fleet, uint32_t place) {
    int ends[2];
    pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) ? -1 : fork();
    if (pid < 0)
        bench_quit(BENCH_FAILED, "cannot start a service");
    if (!pid)
        be_service(ends[1], fleet->ledger_fd);
    close(ends[1]);
    fleet->services[place].pid = pid;
    fleet->services[place].socket = ends[0];
    fleet->plan.place = place;
    tell(fleet, place, &fleet->plan, sizeof fleet->plan);
}

void fleet_order(struct fleet *fleet, uint32_t place, enum order order) {
    tell(fleet, place, &(char){(char)order}, 1);
}

static int reap(struct fleet *fleet, uint32_t place) {
    int status = 0;
    close(fleet->services[place].socket);
    waitpid(fleet->services[place].pid, &status, 0);
    fleet->services[place].pid = 0;
    return status;
}

void fleet_stop(struct fleet *fleet, uint32_t place) {
    if (reap(fleet, place))
        bench_quit(BENCH_FAILED, "a service did not end well");
}

void fleet_kill(struct fleet *fleet, uint32_t place) {
    kill(fleet->services[place].pid, SIGKILL);
    reap(fleet, place);
}

static size_t count_servers(const struct fleet *fleet) {
    ust_server_info servers[4 * SERVICES];
    size_t each = sizeof *servers, size = sizeof servers, count = 0;
    BENCH_MUST(ust_ask_wait(fleet->system, fleet->remote, UST_ASK_SERVERS, &each, sizeof each,
                            PATIENCE, servers, &size));
    for (size_t i = 0; i < size / each; i++)
        count += servers[i].state != UST_SERVER_PAUSED;
    return count;
}

void fleet_await_servers(const struct fleet *fleet, size_t count) {
    AWAIT(count_servers(fleet) == count, "the caller to know who serves");
}

int64_t fleet_figure(const struct fleet *fleet, const char *key) {
    ust_snapshot *snapshot;
    const char *text;
    char quoted[64];
    snprintf(quoted, sizeof quoted, "\"%s\":", key);
    BENCH_MUST(ust_snapshot_take(fleet->system, &snapshot));
    BENCH_MUST(ust_snapshot_format(snapshot, UST_FORMAT_JSON, &text, NULL));
    const char *found = strstr(text, quoted);
    if (!found)
        bench_quit(BENCH_FAILED, "a snapshot has no %s", key);
    int64_t figure = strtoll(found + strlen(quoted), NULL, 10);
    ust_snapshot_free(snapshot);
    return figure;
}

void fleet_open(struct fleet *fleet, const struct service_plan *plan, uint32_t attempts) {
    *fleet = (struct fleet){.plan = *plan, .ledger_fd = create_shared(sizeof *fleet->ledger)};
    fleet->ledger = map_shared(fleet->ledger_fd, sizeof *fleet->ledger);
    for (uint32_t place = 0; place < SERVICES; place++)
        fleet_start(fleet, place);
    fleet->system = ledger_system(fleet->ledger);
    fleet->node = open_node(fleet->system, plan);
    BENCH_MUST(ust_node_import(fleet->system, fleet->node,
                               UST_IMPORT(.name = SERVICE_NAME, .max_attempts = attempts),
                               &fleet->remote));
    fleet_await_servers(fleet, SERVICES);
}

void fleet_close(struct fleet *fleet) {
    for (uint32_t place = 0; place < SERVICES; place++)
        if (fleet->services[place].pid)
            fleet_stop(fleet, place);
    BENCH_MUST(ust_system_destroy(fleet->system));
    munmap(fleet->ledger, sizeof *fleet->ledger);
    close(fleet->ledger_fd);
}
