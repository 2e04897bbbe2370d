/* Counts by return address, and has addr2line name the worst. */
#include "profile.h"

#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/random.h"
#include "simulator.h"

enum { SITES = 1 << 15 /* far more than the program has */, SHOWN = 12 };

static struct site {
    const void *address;
    uint64_t transfers;
    picoseconds stall;
} sites[SITES];

void profile_add(const void *site, unsigned transfers, picoseconds stall) {
    size_t i = random_mix((uintptr_t)site) % SITES;
    while (sites[i].address && sites[i].address != site)
        i = (i + 1) % SITES;
    sites[i].address = site;
    sites[i].transfers += transfers;
    sites[i].stall += stall;
}

static int by_transfers(const void *left, const void *right) {
    const struct site *a = left, *b = right;
    return (a->transfers < b->transfers) - (a->transfers > b->transfers);
}

static int by_stall(const void *left, const void *right) {
    const struct site *a = left, *b = right;
    return (a->stall < b->stall) - (a->stall > b->stall);
}

/* On one line: the function, and each that it is inlined in. */
static void print_place(const void *site) {
    char program[32], address[32], line[512];
    snprintf(program, sizeof program, "/proc/%d/exe", getpid());
    snprintf(address, sizeof address, "%p", (const void *)((const char *)site - 1));
    char *command[] = {"addr2line", "-fips", "-e", program, address, NULL};
    int ends[2];
    if (pipe(ends) != 0)
        sim_fail("no pipe to addr2line");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    pid_t child = 0;
    if (posix_spawnp(&child, command[0], &actions, NULL, command, environ) != 0)
        sim_fail("a profile needs addr2line");
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    FILE *answer = fdopen(ends[0], "r");
    if (!answer)
        sim_fail("cannot read from addr2line");
    while (fgets(line, sizeof line, answer)) {
        const char *outer = strstr(line, "by) ");
        const char *place = outer ? outer + strlen("by) ") : line;
        fprintf(stderr, "%s%.*s", outer ? " < " : "", (int)strcspn(place, "(\n"), place);
    }
    fputc('\n', stderr);
    fclose(answer);
    waitpid(child, NULL, 0);
}

static void print_top(const char *title, int (*order)(const void *, const void *),
                      double operations) {
    qsort(sites, SITES, sizeof *sites, order);
    fprintf(stderr, "# %9s %9s  an operation, by %s\n", "transfers", "stall, ns", title);
    for (const struct site *site = sites; site < sites + SHOWN && site->address; site++) {
        fprintf(stderr, "# %9.4f %9.3f  ", (double)site->transfers / operations,
                (double)site->stall / 1e3 / operations);
        print_place(site->address);
    }
}

void sim_print_profile(double operations) {
    static char whole_line[BUFSIZ]; /* the parent process writes there too */
    setvbuf(stderr, whole_line, _IOLBF, sizeof whole_line);
    print_top("transfers", by_transfers, operations);
    print_top("stalls", by_stall, operations);
}
