/* What the logs and the metrics say of a service: a node, a batcher and a pool. */

#include <unistd.h>

#include <understudy/batcher.h>

#include "tests/cluster/rig.h"

CLUSTER_SUITE(blame);

/* The last makes the file "running", and faults once the test has removed it. */
enum deed { BEHAVE, FAULT, FAULT_LATER };

static const char source[] = "#include <fcntl.h>\n"
                             "#include <unistd.h>\n"
                             "#include <understudy/host_kernel.h>\n"
                             "UST_HOST_KERNEL(act, sizeof(uint32_t)) {\n"
                             "    if (UST_HOST_ARG(uint32_t, 0) == 2) creat(\"running\", 0600);\n"
                             "    while (!access(\"running\", F_OK)) usleep(1000);\n"
                             "    if (UST_HOST_ARG(uint32_t, 0)) *(volatile int *)0 = 0;\n"
                             "}\n";
static ust_device_pool *pool;
static ust_kernel kernel;
static _Atomic uint64_t latest; /* request to be submitted */

static ust_status submit(void *context, const ust_batch *batch) {
    uint32_t deed = batch->requests[0]->type;
    latest = batch->requests[0]->request.id;
    return ust_device_pool_submit(
        pool,
        UST_JOB(UST_STEPS(UST_LAUNCH(.kernel = kernel, .grid = {.x = 1}, .block = {.x = 1},
                                     UST_ARGS(UST_VALUE(deed)))),
                .idempotent = true),
        batch->address);
}

static ust_status answer(void *context, const ust_batch *batch, uint32_t index, const void **data,
                         size_t *size) {
    return UST_OK;
}

static ust_actor open_service(void) {
    ust_module module;
    ust_actor batcher;
    const ust_device_options *each = UST_DEVICE(.backend = UST_BACKEND_HOST, .standbys = UST_NONE);
    assert_ok(ust_device_pool_open(sys, 1, UST_DEVICE_POOL(.device = each, .name = "cards"), &pool,
                                   NULL, 0));
    assert_ok(
        ust_device_pool_module_compile(pool, UST_SOURCE(.text = source), UST_NOWHERE, &module));
    assert_ok(ust_device_pool_kernel_find(pool, module, "act", UST_NOWHERE, &kernel));
    assert_ok(ust_batcher_spawn(
        sys, UST_BATCHER(.submit = submit, .answer = answer, .max_size = 1, .name = "infer"),
        &batcher));
    export_as(NODE(.name = "gpu-1"), "model", batcher);
    return IMPORT(NODE(.name = "front"), .name = "model");
}

static void expect_named(unsigned batch, enum deed deed, const char *ending) {
    char request[32], words[256];
    snprintf(request, sizeof request, "request %u.%u", (uint32_t)latest, (uint32_t)(latest >> 32));
    snprintf(
        words, sizeof words,
        "batcher \"infer\", batch %u of size 1, device \"cards/0\": a batch failed: kernel act",
        batch);
    wait_until(logged(words));
    snprintf(words, sizeof words,
             "batch %u has convicted %s, of type %u and 0 bytes, from node gpu-1", batch, request,
             deed);
    wait_until(logged(words));
    snprintf(words, sizeof words, "node gpu-1: %s for model, call ", request);
    wait_until(logged(words) && logged(ending));
}

Test(blame, the_log_names_the_request_batcher_device_and_nodes_even_if_the_caller_has_gone) {
    ust_actor remote = open_service();
    expect_ok(ust_ask_wait(sys, remote, BEHAVE, NULL, 0, PATIENCE, NULL, NULL));
    expect_status(ust_ask_wait(sys, remote, FAULT, NULL, 0, PATIENCE, NULL, NULL), UST_E_FAULT);
    expect_named(2, FAULT, "of node front, has ended with UST_E_FAULT");
    cr_expect(logged("for model has ended with UST_E_FAULT on node gpu-1"));
    wait_until(logged("the context of device \"cards/0\" is lost"));
    expect_ok(ust_ask_wait(sys, remote, BEHAVE, NULL, 0, PATIENCE, NULL, NULL));

    ust_ticket ticket;
    assert_ok(ust_inbox_ask(inbox, remote, FAULT_LATER, NULL, 0, PATIENCE, 0, &ticket));
    wait_until(!access("running", F_OK));
    assert_ok(ust_inbox_cancel(inbox, ticket));
    wait_until(figure_of("gpu-1", "cancelled_total"));
    cr_assert(!unlink("running"));
    expect_named(4, FAULT_LATER,
                 "of node front, was given up, and its batch has ended with UST_E_FAULT");

    cr_expect_eq(metric_of("batcher_poison_total", "name=\"infer\""), 2);
    cr_expect_eq(metric_of("batcher_batch_size_bucket", "le=\"1\""), 4);
    cr_expect(figure_of("front", "connected") && figure_of("front", "peers") == 1);
}
