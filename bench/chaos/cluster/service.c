/* A process that serves: an actor that sleeps for each request, or a batcher on a `host` device
 * whose kernel does. So its capacity does not depend on the machine's. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <understudy/understudy.h>

#include "gpu/process.h"
#include "ledger.h"

#define PATIENCE UST_SECONDS(30)

static const char source[] =
    "#include <time.h>\n"
    "#include <understudy/host_kernel.h>\n"
    "UST_HOST_KERNEL(nap, sizeof(int64_t)) {\n"
    "    nanosleep(&(struct timespec){0, UST_HOST_ARG(int64_t, 0)}, NULL);\n"
    "}\n";

struct service {
    struct service_plan plan;
    struct ledger *ledger;
    ust_system *system;
    ust_actor node, actor;
    ust_device *device;
    ust_stream stream;
    ust_kernel kernel;
    uint64_t answer;
};

static void note_move(void *ledger, ust_log_level level, const char *line) {
    (void)level;
    if (strstr(line, "has moved off"))
        ((struct ledger *)ledger)->moves++;
}

ust_system *ledger_system(struct ledger *ledger) {
    ust_system *system;
    BENCH_MUST(ust_system_create(
        UST_SYSTEM(.threads = 1, .log_level = UST_LOG_INFO, .log = note_move, .context = ledger),
        &system));
    return system;
}

ust_actor open_node(ust_system *system, const struct service_plan *plan) {
    ust_actor node;
    char why[256];
    if (ust_node_open(
            system, UST_NODE(.url = plan->url, .silence = plan->silence, .drain_timeout = PATIENCE),
            &node, why, sizeof why))
        bench_quit(BENCH_FAILED, "%s", why);
    return node;
}

static uint64_t note_run(const struct service *service, const ust_message *request) {
    uint64_t number =
        request->size == sizeof number ? *(const uint64_t *)request->data : UINT64_MAX;
    if (number >= MOST_REQUESTS)
        bench_quit(BENCH_FAILED, "a request has been garbled");
    service->ledger->requests[number].runs++;
    service->ledger->requests[number].by = (uint8_t)service->plan.place;
    return ~number;
}

/* It never looks whether its caller still waits, as most handlers do not. */
static ust_status work(ust_system *system, void *state, const ust_message *request) {
    const struct service *service = state;
    uint64_t answer = note_run(service, request);
    bench_sleep(service->plan.work);
    (void)ust_reply(system, request->request, UST_OK, &answer, sizeof answer);
    return UST_OK;
}

static ust_status submit(void *context, const ust_batch *batch) {
    const struct service *service = context;
    return ust_submit(
        service->device, service->stream,
        UST_JOB(UST_STEPS(UST_LAUNCH(.kernel = service->kernel, .grid = {.x = 1}, .block = {.x = 1},
                                     UST_ARGS(UST_VALUE(service->plan.work)))),
                .idempotent = true),
        batch->address);
}

static ust_status answer(void *context, const ust_batch *batch, uint32_t index, const void **data,
                         size_t *size) {
    struct service *service = context;
    service->answer = note_run(service, batch->requests[index]);
    *data = &service->answer;
    *size = sizeof service->answer;
    return UST_OK;
}

static void open_device(struct service *service) {
    ust_module module;
    ust_inbox *inbox;
    const ust_message *found;
    BENCH_MUST(ust_device_open(
        service->system,
        UST_DEVICE(.backend = UST_BACKEND_HOST, .standbys = UST_NONE, .spin = UST_NONE),
        &service->device, NULL, 0));
    BENCH_MUST(ust_inbox_open(service->system, &inbox));
    BENCH_MUST(ust_stream_create(service->device, &service->stream));
    BENCH_MUST(
        ust_module_compile(service->device, UST_SOURCE(.text = source), UST_NOWHERE, &module));
    BENCH_MUST(ust_kernel_find(service->device, module, "nap", UST_TO(ust_inbox_actor(inbox), 0),
                               &service->kernel));
    BENCH_MUST(ust_inbox_receive(inbox, PATIENCE, &found));
    BENCH_MUST(found->status);
}

static ust_actor spawn(struct service *service) {
    ust_actor actor;
    if (service->plan.batch)
        BENCH_MUST(
            ust_batcher_spawn(service->system,
                              UST_BATCHER(.submit = submit, .answer = answer, .context = service,
                                          .max_size = service->plan.batch),
                              &actor));
    else
        BENCH_MUST(ust_spawn(service->system,
                             UST_ACTOR(.receive = work, .state = service, .pinned = true), &actor));
    return actor;
}

/* Three ways to change the actor. The old one is killed, so anything that it still had is lost. */
static void roll_out(struct service *service, int order) {
    ust_system *system = service->system;
    ust_actor node = service->node, old = service->actor;
    const ust_export_options *options =
        UST_EXPORT(.name = SERVICE_NAME, .actor = service->actor = spawn(service));
    if (order == ORDER_SWAP)
        BENCH_MUST(ust_node_swap(system, node, options, PATIENCE));
    else if (order == ORDER_PAUSE)
        BENCH_MUST(ust_node_pause(system, node, SERVICE_NAME, PATIENCE));
    else
        BENCH_MUST(ust_node_unexport(system, node, SERVICE_NAME, PATIENCE));
    if (order == ORDER_PAUSE) /* with no wait, since the pause has done that */
        BENCH_MUST(ust_node_swap(system, node, options, 0));
    BENCH_MUST(ust_kill(system, old));
    if (order == ORDER_PAUSE)
        BENCH_MUST(ust_node_resume(system, node, SERVICE_NAME));
    else if (order == ORDER_UNEXPORT)
        BENCH_MUST(ust_node_export(system, node, options));
}

static void say_done(void) {
    if (write(STDOUT_FILENO, "", 1) != 1)
        bench_quit(BENCH_FAILED, "the run has ended");
}

int service_main(void) {
    struct service service = {0};
    if (fread(&service.plan, sizeof service.plan, 1, stdin) != 1)
        bench_quit(BENCH_BAD_INPUT, "--serve is for the processes that a run starts");
    service.ledger = map_shared(INHERITED_FD, sizeof *service.ledger);
    service.system = ledger_system(service.ledger);
    if (service.plan.batch)
        open_device(&service);
    service.node = open_node(service.system, &service.plan);
    service.actor = spawn(&service);
    BENCH_MUST(ust_node_export(service.system, service.node,
                               UST_EXPORT(.name = SERVICE_NAME, .actor = service.actor)));
    say_done();
    for (int order; (order = getchar()) != EOF; say_done())
        roll_out(&service, order);
    BENCH_MUST(ust_system_shutdown(service.system, 2 * PATIENCE));
    BENCH_MUST(ust_system_destroy(service.system));
    return BENCH_PASSED;
}
