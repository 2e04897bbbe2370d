/* The chat example, as a process with real clients on loopback. */
#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/check.h"

TestSuite(chat, .timeout = SUITE_TIMEOUT);

struct process {
    pid_t pid;
    FILE *output; /* with its errors */
};

static struct process run(const char *argument) {
    int ends[2];
    cr_assert_eq(pipe(ends), 0);
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(ends[1], STDOUT_FILENO);
        dup2(ends[1], STDERR_FILENO);
        execl(CHAT, CHAT, argument, NULL);
        _exit(127);
    }
    close(ends[1]);
    return (struct process){pid, fdopen(ends[0], "r")};
}

static const char *next_line(FILE *from) {
    static char line[1024];
    if (!fgets(line, sizeof line, from))
        return "(the end)";
    line[strcspn(line, "\n")] = '\0';
    return line;
}

static void expect_exit(struct process process, int code, const char *words) {
    bool said = false;
    for (const char *line; strcmp(line = next_line(process.output), "(the end)") != 0;)
        said |= strstr(line, words) != NULL;
    int status = 0;
    cr_assert_eq(waitpid(process.pid, &status, 0), process.pid);
    cr_expect(WIFEXITED(status) && WEXITSTATUS(status) == code, "its status is %#x", status);
    cr_expect(said, "it did not say \"%s\"", words);
    (void)fclose(process.output);
}

static char port[8];

static struct process serve(void) {
    struct process server = run("0");
    cr_assert_eq(sscanf(next_line(server.output), "listening on 127.0.0.1:%7s", port), 1);
    return server;
}

#define hear(client, words)                                    \
    do {                                                       \
        const char *heard = next_line(client);                 \
        cr_assert_str_eq(heard, words, "heard \"%s\"", heard); \
    } while (0)

static void type(FILE *client, const char *lines) {
    cr_assert_eq(write(fileno(client), lines, strlen(lines)), (ssize_t)strlen(lines));
}

static FILE *connect_client(void) {
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)strtoul(port, NULL, 10)),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    cr_assert_eq(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    FILE *client = fdopen(fd, "r");
    cr_assert_not_null(strstr(next_line(client), "* you are guest-"));
    return client;
}

static void hear_the_end(FILE *client) {
    hear(client, "(the end)");
    (void)fclose(client);
}

Test(chat, clients_talk_and_a_crashed_one_leaves_the_room_and_frees_its_name) {
    struct process server = serve();
    FILE *first = connect_client();
    FILE *second = connect_client();
    type(first, "/nick ada\r\nhello \033%s\n");
    hear(first, "* you are ada");
    hear(first, "ada: hello ?%s");
    hear(second, "ada: hello ?%s");
    type(second, "/nick ada\n/nick a b\n/frob\n/who\n");
    hear(second, "! the name is taken");
    hear(second, "! a nickname is 1 to 16 letters and digits");
    hear(second, "! no such command");
    hear(second, "* ada is here");
    hear(second, "* guest-2 is here");

    type(first, "/crash\n");
    hear_the_end(first);
    type(second, "/nick ada\n/who\n");
    hear(second, "* you are ada");
    hear(second, "* ada is here");

    FILE *wordy = connect_client();
    char endless[513] = "";
    type(wordy, memset(endless, 'x', sizeof endless - 1));
    hear(wordy, "! a line may have 512 bytes");
    hear_the_end(wordy);

    expect_exit(run(port), 1, "Address already in use");
    expect_exit(run("65536"), 2, "PORT");
    kill(server.pid, SIGINT);
    hear(second, "* the server is closing");
    hear_the_end(second);
    expect_exit(server, 0, "stopped");
}

Test(chat, a_burst_of_bad_jobs_harms_nobody_and_sigterm_lets_a_job_finish) {
    struct process server = serve();
    FILE *good = connect_client();
    FILE *bad = connect_client();
    for (int i = 0; i < 150; i++) /* more than max_restarts */
        type(bad, "/factor 0\n");
    for (int i = 0; i < 150; i++)
        hear(bad, "! invalid argument");
    type(good, "/factor 360\n");
    hear(good, "* 360 = 2 2 2 3 3 5");

    type(bad, "/factor 18446744073709551557\n/quit\n"); /* a prime that would take long */
    hear_the_end(bad);
    type(good, "/factor 100000000000031\n/frob\n");
    hear(good, "! no such command"); /* so the job has been asked for */
    kill(server.pid, SIGTERM);
    hear(good, "* 100000000000031 = 100000000000031");
    hear(good, "* the server is closing");
    hear_the_end(good);
    expect_exit(server, 0, "stopped");
}
