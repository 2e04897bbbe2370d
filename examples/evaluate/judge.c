/* A candidate is compiled with guards and checked. If it is right, it is compiled without them,
 * timed, and checked again. The device compiles many ahead, and each is tried when it is loaded.
 * One whose failure may be the doing of the others that are loaded is tried again at the end,
 * alone.
 */
#include <ctype.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "evaluate.h"

#define COMPILER_DEADLINE UST_SECONDS(120)

#define PATIENCE UST_MS(100) /* of a wait, for the progress line and for SIGINT */

enum { MOST_UNDER_WAY = 128 }; /* enough for the compilers to work through a hang */
enum { OWN_DESCRIPTORS = 48, DESCRIPTORS_EACH = 3 };

static volatile sig_atomic_t is_interrupted;

/* A candidate that is under way. */
struct docket {
    struct candidate *candidate;
    char *text, *amendments;
    struct launch launch;
    ust_module module;
    struct entrant entrant;
};

struct judge {
    const struct description *description;
    ust_device *device;
    ust_inbox *lookups;
    struct court *court;
    struct docket dockets[MOST_UNDER_WAY]; /* a lookup's tag is its index */
    size_t counts[VERDICTS], under_way;
    char *stand_ins; /* the option for their folder; NULL on `host` */
    bool tries_alone;
};

static void conclude(struct judge *judge, struct docket *docket, struct finding finding) {
    struct candidate *candidate = docket->candidate;
    free(candidate->finding.detail);
    free(candidate->finding.file);
    candidate->finding = finding;
    candidate->state = finding.is_in_doubt && !judge->tries_alone ? TO_BE_TRIED_ALONE : JUDGED;
    judge->counts[finding.verdict] += candidate->state == JUDGED;
    judge->under_way--;
    free(docket->text);
    free(docket->amendments);
    *docket = (struct docket){0};
}

static void reject(struct judge *judge, struct docket *docket, const char *why) {
    conclude(judge, docket,
             (struct finding){.verdict = DOES_NOT_COMPILE, .detail = text_of("%s", why)});
}

static void compile(struct judge *judge, struct docket *docket) {
    const struct candidate *candidate = docket->candidate;
    const struct launch *launch = &docket->launch;
    char name[NAME_MAX + 1]; /* it goes into PTX and into logs */
    snprintf(name, sizeof name, "%s", candidate->name);
    for (char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr(".-+ ", *at))
            *at = '_';
    char *include = text_of("-I%.*s", (int)(candidate->name - candidate->path), candidate->path);
    const char *options[MOST_OPTIONS + 3] = {include};
    memcpy((void *)(options + 1), (const void *)launch->options,
           launch->option_count * sizeof *options);
    options[1 + launch->option_count] = judge->stand_ins;
    const char *instances[] = {strchr(launch->kernel, '<') ? launch->kernel : NULL, NULL};
    ust_status status = ust_module_compile(
        judge->device,
        UST_SOURCE(.text = docket->text, .name = name, .options = options, .kernels = instances,
                   .deadline = COMPILER_DEADLINE,
                   .guard = docket->entrant.is_timed ? UST_GUARD_OFF : UST_GUARD_ALWAYS),
        UST_NOWHERE, &docket->module);
    free(include);
    if (status == UST_E_LIMIT) {
        reject(judge, docket, ust_explain(status));
        return;
    }
    must(status);
    must(ust_kernel_find(judge->device, docket->module, launch->kernel,
                         UST_TO(ust_inbox_actor(judge->lookups), docket - judge->dockets),
                         &docket->entrant.kernel));
}

static void begin(struct judge *judge, struct candidate *candidate) {
    struct docket *docket = judge->dockets;
    while (docket->candidate)
        docket++;
    char problem[PROBLEM_SIZE];
    *docket = (struct docket){.candidate = candidate,
                              .text = text_read(candidate->path, UST_MAX_SOURCE, problem),
                              .launch = judge->description->launch,
                              .entrant.launch = &docket->launch};
    judge->under_way++;
    if (!docket->text ||
        !launch_amend(&docket->launch, docket->amendments = text_of("%s", docket->text), problem))
        reject(judge, docket, problem);
    else
        compile(judge, docket);
}

static struct finding try_loaded(const struct judge *judge, struct docket *docket) {
    struct candidate *candidate = docket->candidate;
    struct entrant *entrant = &docket->entrant;
    if (!entrant->is_timed) {
        ust_kernel_info info = {.struct_size = sizeof info};
        candidate->guarded =
            !ust_kernel_query(judge->device, entrant->kernel, &info) && info.guarded;
        free(candidate->finding.detail);
        candidate->finding.detail =
            candidate->guarded ? NULL : text_of("not guarded: %s", info.why_not);
        entrant->may_damage = !candidate->guarded; /* as is any that allocates on a card */
    }
    struct finding finding = court_try(judge->court, entrant);
    if (finding.verdict && entrant->is_timed) {
        char *detail = finding.detail;
        finding.detail = text_of("when it was timed: %s", detail);
        free(detail);
    }
    return finding;
}

/* If a lookup ends soon, takes that candidate one step further. */
static void advance(struct judge *judge) {
    const ust_message *message = NULL;
    ust_status status = ust_inbox_receive(judge->lookups, PATIENCE, &message);
    if (status == UST_E_TIMEOUT)
        return;
    must(status);
    const ust_completion *lookup = message->data;
    struct docket *docket = &judge->dockets[message->tag];
    quit_if_device_fails(lookup->status, lookup->detail);
    struct finding finding = {.verdict = DOES_NOT_COMPILE};
    if (lookup->status == UST_E_FAULT || lookup->status == UST_E_WORKER_LOST)
        finding.verdict = FAULT; /* on `host`, loading runs its constructors */
    else if (lookup->status == UST_E_DEADLINE)
        finding.verdict = TIMEOUT;
    finding.is_in_doubt = finding.verdict == FAULT || lookup->status == UST_E_DEVICE_MEMORY;
    if (lookup->status)
        finding.detail = text_of("%s", lookup->detail);
    else
        finding = try_loaded(judge, docket);
    must(ust_module_free(judge->device, docket->module));
    if (!finding.verdict && !docket->entrant.is_timed) {
        docket->entrant.is_timed = true;
        compile(judge, docket);
        return;
    }
    if (!finding.verdict) { /* it keeps the note on its guards */
        finding.detail = docket->candidate->finding.detail;
        docket->candidate->finding.detail = NULL;
    }
    conclude(judge, docket, finding);
}

static _Noreturn void refuse_reference(const struct candidate *reference, bool is_on_host) {
    const struct finding *finding = &reference->finding;
    const char *hint = "";
    if (finding->verdict == WRONG)
        hint = "; so two runs of it differ: it must set all of each `out` without reading it, and "
               "repeat itself within the tolerance";
    else if (finding->verdict == DOES_NOT_COMPILE && is_on_host)
        hint = "; on the host backend a kernel is C, with understudy/host_kernel.h";
    quit(EXIT_BAD_INPUT, "the reference '%s' has the verdict '%s': %s%s", reference->path,
         verdict_names[finding->verdict], gist_of(finding->detail, (char[GIST_SIZE]){0}), hint);
}

static void interrupt(int number) {
    (void)number;
    is_interrupted = true;
}

/* A second one ends the program at once. */
static void hear_interrupt(void) {
    struct sigaction action;
    if (!sigaction(SIGINT, NULL, &action) && action.sa_handler != SIG_IGN)
        sigaction(SIGINT,
                  &(struct sigaction){.sa_handler = interrupt,
                                      .sa_flags = (int)(SA_RESETHAND | SA_RESTART)},
                  NULL);
}

static size_t most_under_way(void) {
    long room = (sysconf(_SC_OPEN_MAX) - OWN_DESCRIPTORS) / DESCRIPTORS_EACH;
    return room < 1 ? 1 : room < MOST_UNDER_WAY ? (size_t)room : MOST_UNDER_WAY;
}

static void go_through(struct judge *judge, struct candidates candidates, bool alone) {
    size_t most = alone ? 1 : most_under_way();
    judge->tries_alone = alone;
    for (size_t next = 0; (next < candidates.count || judge->under_way) && !is_interrupted;) {
        show_progress(judge->counts, candidates.count);
        if (next == candidates.count || judge->under_way == most) {
            advance(judge);
        } else if (candidates.all[next++].state != JUDGED) {
            if (alone)
                court_renew(judge->court);
            begin(judge, &candidates.all[next - 1]);
        }
    }
}

bool judge_all(ust_system *system, ust_device *device, const struct description *description,
               struct candidate *reference, struct candidates candidates) {
    struct judge *judge = reallocate(NULL, sizeof *judge);
    *judge = (struct judge){.description = description, .device = device, .tries_alone = true};
    ust_device_info info = {.struct_size = sizeof info};
    must(ust_device_query(device, &info));
    must(ust_inbox_open(system, &judge->lookups));
    char *stand_ins = path_beside("stand_ins");
    judge->stand_ins = info.backend == UST_BACKEND_HOST ? NULL : text_of("-I%s", stand_ins);
    free(stand_ins);
    begin(judge, reference);
    judge->court = court_open(system, device, description);
    while (judge->under_way)
        advance(judge);
    if (reference->finding.verdict)
        refuse_reference(reference, info.backend == UST_BACKEND_HOST);
    judge->counts[RIGHT] = 0;
    hear_interrupt();
    go_through(judge, candidates, false);
    go_through(judge, candidates, true);
    clear_progress();
    for (size_t i = 0; i < MOST_UNDER_WAY; i++) {
        free(judge->dockets[i].text);
        free(judge->dockets[i].amendments);
    }
    court_close(judge->court);
    ust_inbox_close(judge->lookups);
    free(judge->stand_ins);
    free(judge);
    return !is_interrupted;
}
