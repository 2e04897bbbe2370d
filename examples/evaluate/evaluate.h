/* The evaluator: gives each of a folder's kernels a verdict, and ranks the right ones by time.
 *
 *     main.c         the command line, and the run from start to end
 *     description.c  reads the launch description, and a source's changes to it
 *     data.c         makes the arguments' elements, and compares them
 *     folder.c       lists and reads the sources
 *     judge.c        keeps the compilers busy, and takes each candidate through its two trials
 *     trial.c        runs one kernel, so that no other can have a say in the result
 *     sweep.cu       fills a card's shared memory before each trial
 *     stand_ins/     the headers that NVRTC lacks
 *     report.c       the progress line, the table and the JSON
 *
 * One thread does it all. The library compiles and loads in the background. */
#ifndef EVALUATE_H
#define EVALUATE_H

#include <understudy/understudy.h>

#include "common/console.h"

enum { PROBLEM_SIZE = 512, GIST_SIZE = 320, MOST_OPTIONS = 60 };

/* ---- The description ---- */

struct type {
    const char *name, *alias;
    size_t size;
    enum { SIGNED, UNSIGNED, REAL } kind;
    int fraction_bits; /* of a real one */
    double tolerance;  /* the default, both relative and absolute */
};

struct argument {
    enum role { IN, OUT, INOUT, VALUE } role;
    const char *name;
    const struct type *type;
    size_t count;
    enum fill { RANDOM, CONSTANT, INDEX, FROM_FILE } fill;
    long double low, high; /* a constant is `low` */
    char *path;
};

/* What a source may change for itself. The strings point into the text that was read. */
struct launch {
    const char *kernel;
    ust_dim3 grid, block;
    uint32_t shared_bytes;
    const char *options[MOST_OPTIONS];
    size_t option_count;
};

struct description {
    char *text;
    struct launch launch;
    struct argument arguments[UST_MAX_ARGS];
    size_t argument_count;
    double relative, absolute; /* negative for each type's own */
    ust_duration deadline;
    uint32_t runs;
};

static inline size_t size_of(const struct argument *argument) {
    return argument->count * argument->type->size;
}

/* Ends the program if it is malformed. */
void description_read(const char *path, struct description *description);
void description_free(struct description *description);
/* Takes a source's `// evaluate:` lines, and spoils its text. */
bool launch_amend(struct launch *launch, char *text, char problem[PROBLEM_SIZE]);

/* ---- Data ---- */

/* Up to one with no name. */
extern const struct type types[];

bool type_holds(const struct type *type, long double number);
/* The same in every run with this seed. */
void data_fill(const struct argument *argument, uint64_t seed, void *into);
bool data_agree(const struct description *description, const struct argument *argument,
                const void *got, const void *wanted, char problem[PROBLEM_SIZE]);

/* ---- Candidates ---- */

enum verdict { RIGHT, WRONG, DOES_NOT_COMPILE, FAULT, TIMEOUT, VERDICTS };
extern const char *const verdict_names[VERDICTS];

/* Its strings are for free(), and may be NULL. */
struct finding {
    enum verdict verdict;
    char *detail;
    char *file; /* where a guard ended it */
    uint32_t line;
    ust_duration time;
    bool is_in_doubt; /* the other candidates that were loaded may be the cause */
};

struct candidate {
    char *path;
    const char *name; /* the path's last part */
    bool guarded;
    enum { UNTRIED, TO_BE_TRIED_ALONE, JUDGED } state;
    struct finding finding;
};

struct candidates {
    struct candidate *all;
    size_t count;
};

__attribute__((format(printf, 1, 2))) char *text_of(const char *format, ...);
/* For free(), without a byte-order mark; or NULL. */
char *text_read(const char *path, size_t most, char problem[PROBLEM_SIZE]);
/* For free(): the path of what the build has put beside this program. */
char *path_beside(const char *name);
struct candidate candidate_at(const char *path);
void candidate_free(struct candidate *candidate);
/* The files with the reference's extension, but for the reference, by name. */
struct candidates candidates_list(const char *folder, const struct candidate *reference);

/* ---- Trials ---- */

struct entrant {
    ust_kernel kernel;
    const struct launch *launch;
    bool is_timed;   /* it has passed its first trial */
    bool may_damage; /* the context, even if it ends well */
};

struct court *court_open(ust_system *system, ust_device *device,
                         const struct description *description);
/* The outputs of the first kernel that ends well are what all later ones must give. */
struct finding court_try(struct court *court, const struct entrant *entrant);
/* For the next trial, no other kernel has been in the context. */
void court_renew(struct court *court);
void court_close(struct court *court);
/* Ends the program if the status says nothing about a kernel, and that none can be judged. */
void quit_if_device_fails(ust_status status, const char *detail);

/* Gives each a finding, or returns false soon after a SIGINT. Ends the program unless the reference
 * is right. */
bool judge_all(ust_system *system, ust_device *device, const struct description *description,
               struct candidate *reference, struct candidates candidates);

/* ---- The report ---- */

/* One line for a detail that may have many. Returns `gist`. */
const char *gist_of(const char *detail, char gist[GIST_SIZE]);
void show_progress(const size_t counts[VERDICTS], size_t total);
void clear_progress(void);
/* Sorts the candidates, and leaves out those that have no verdict. */
void report(FILE *output, bool as_json, const struct candidate *reference,
            struct candidates candidates);

#endif
