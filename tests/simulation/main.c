/* Runs each seed in a process of its own, and stops at the first that fails. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scenario.h"

enum { CPU_SECONDS = 20 /* for a seed of length 1, which needs a twentieth of one */ };

static unsigned number_from(const char *text) {
    char *end = NULL;
    unsigned long number = strtoul(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || number < 1 || number > 1000000000) {
        fprintf(stderr, "'%s' is not a number from 1 to a billion\n", text);
        exit(2);
    }
    return (unsigned)number;
}

static int run_apart(unsigned seed, unsigned length) {
    int status = 0;
    pid_t child = fork();
    if (child == 0) {
        rlim_t limit = (rlim_t)CPU_SECONDS * length;
        setrlimit(RLIMIT_CPU, &(struct rlimit){limit, limit + 1});
        scenario_run(seed, length);
        _exit(0);
    }
    if (child < 0 || waitpid(child, &status, 0) < 0) {
        perror("cannot run a seed");
        exit(2);
    }
    if (WIFSIGNALED(status))
        fprintf(stderr, "crashed: %s\n", strsignal(WTERMSIG(status)));
    return status;
}

int main(int argc, char **argv) {
    if (argc < 3 || argc > 4) {
        fprintf(stderr, "usage: %s FIRST_SEED COUNT [LENGTH]\n", argv[0]);
        return 2;
    }
    unsigned first = number_from(argv[1]), count = number_from(argv[2]);
    unsigned length = argc > 3 ? number_from(argv[3]) : 1;
    if (count == 1) { /* in this process, for a debugger */
        scenario_run(first, length);
        return 0;
    }
    for (unsigned seed = first; seed < first + count; seed++)
        if (run_apart(seed, length) != 0) {
            fprintf(stderr, "seed %u failed; to repeat it: %s %u 1 %u\n", seed, argv[0], seed,
                    length);
            return 1;
        }
    printf("%u seeds passed\n", count);
    return 0;
}
