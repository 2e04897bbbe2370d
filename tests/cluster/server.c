/* The port stays bound between servers, so a node that redials can reach nobody else's. */
#include "tests/cluster/server.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/check.h"

char server_url[64];
uint16_t server_port;

static char folder[] = "/tmp/understudy-cluster-XXXXXX";
static pid_t server, second;
static uint16_t route_port;

static uint16_t take_port(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    cr_assert(!setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) &&
              !bind(holder, (struct sockaddr *)&address, sizeof address) &&
              !getsockname(holder, (struct sockaddr *)&address, &(socklen_t){sizeof address}));
    return ntohs(address.sin_port);
}

void server_prepare(void) {
    server_port = take_port();
    snprintf(server_url, sizeof server_url, "nats://127.0.0.1:%u", server_port);
    cr_assert(mkdtemp(folder) && !chdir(folder));
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *walk) {
    return remove(path);
}

void server_clear(void) {
    server_kill();
    if (second && !kill(second, SIGKILL))
        waitpid(second, NULL, 0);
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* Its output goes to that file, and it dies with the test. */
static pid_t launch(const char *words, const char *output) {
    char copy[512];
    char *arguments[32] = {0};
    char *rest = copy;
    snprintf(copy, sizeof copy, "%s", words);
    for (size_t i = 0; rest && i + 1 < LENGTH(arguments); i++)
        arguments[i] = strsep(&rest, " ");
    int log = open(output, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    pid_t parent = getpid();
    pid_t child = fork();
    if (!child) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() == parent && dup2(log, STDOUT_FILENO) >= 0 && dup2(log, STDERR_FILENO) >= 0)
            execvp(copy, arguments);
        _exit(127);
    }
    close(log);
    cr_assert_gt(child, 0);
    return child;
}

static const char *read_file(const char *name) {
    static char text[16384];
    int log = open(name, O_RDONLY | O_CLOEXEC);
    ssize_t size = read(log, text, sizeof text - 1);
    close(log);
    text[size > 0 ? size : 0] = '\0';
    return text;
}

bool server_said(const char *words) {
    return strstr(read_file("log"), words);
}

void run_program(const char *words) {
    int status = -1;
    waitpid(launch(words, "log"), &status, 0);
    cr_assert_eq(status, 0, "%s failed: %s", words, read_file("log"));
}

void make_certificate(const char *name, const char *host) {
    char words[400];
    snprintf(words, sizeof words,
             "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 "
             "-subj /CN=%s -addext subjectAltName=%s -keyout %s.key -out %s.pem",
             name, host, name, name);
    run_program(words);
}

static bool is_ready(void) {
    if (waitpid(server, NULL, WNOHANG)) {
        server = 0;
        cr_assert_fail("nats-server, which must be on PATH, did not start: %s", read_file("log"));
    }
    return server_said("Server is ready");
}

void server_start(const char *settings) {
    char words[128];
    server_kill();
    FILE *file = fopen("settings", "we");
    cr_assert(file && fprintf(file, "server_name: test\n%s\n", settings) > 0 && !fclose(file));
    snprintf(words, sizeof words, "nats-server -c settings -a 127.0.0.1 -p %u", server_port);
    server = launch(words, "log");
    wait_until(is_ready());
}

void server_start_first(void) {
    char settings[128];
    route_port = take_port();
    snprintf(settings, sizeof settings, "cluster { name: pair, listen: 127.0.0.1:%u }", route_port);
    server_start(settings);
}

void server_start_second(void) {
    char words[256];
    snprintf(words, sizeof words,
             "nats-server -a 127.0.0.1 -p %u --cluster_name pair --cluster nats://127.0.0.1:%u "
             "--routes nats://127.0.0.1:%u",
             take_port(), take_port(), route_port);
    second = launch(words, "second");
    wait_until(server_said("Route connection created"));
    wait_until(strstr(read_file("second"), "Server is ready"));
}

void server_give_notice(void) {
    cr_assert(server && !kill(server, SIGUSR2));
}

void server_kill(void) {
    if (server && !kill(server, SIGKILL))
        waitpid(server, NULL, 0);
    server = 0;
}

void server_freeze(void) {
    cr_assert(server && !kill(server, SIGSTOP) && waitpid(server, NULL, WUNTRACED) == server);
}

void server_thaw(void) {
    cr_assert(server && !kill(server, SIGCONT));
}
