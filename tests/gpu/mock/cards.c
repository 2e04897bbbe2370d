/* The `cuda` backend on the mock driver: hardware errors, unusual cards, and calls that stall. */
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/compiler.h"
#include "gpu/mock/suite.h"
#include "gpu/rig/crew.h"

enum { CONTAINED = 226, MIB = 1 << 20 };

static void fail_launches(int count, int error) {
    card->error = error;
    card->errors_left = count;
}

static void expect_no_open(ust_status status, const char *words) {
    char why[512] = "";
    ust_device *refused = NULL;
    if (!sys)
        fixture_start();
    expect_number(
        ust_device_open(sys, UST_DEVICE(.backend = UST_BACKEND_CUDA), &refused, why, sizeof why),
        status);
    expect_words(why, words);
}

/* ---- Errors ---- */

MOCK_TEST(each_error_of_a_kernel_makes_its_job_poison) {
    static const int errors[] = {700, 702, 710, 714, 715, 716, 717, 718, 719, 721};
    OPEN();
    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        fail_launches(1, errors[i]);
        expect_number(
            assert_result(PLAY(.idempotent = true), UST_FAILED, UST_E_FAULT)->driver_error,
            errors[i]);
        await_generation(i + 2);
    }
}

MOCK_TEST(an_error_of_the_device_blames_no_job_and_spares_sealed_memory) {
    static const int errors[] = {CUDA_ERROR_EXTERNAL_DEVICE, CUDA_ERROR_NVLINK_UNCORRECTABLE,
                                 CUDA_ERROR_MPS_CLIENT_TERMINATED};
    OPEN(.max_restarts = 10);
    ust_buffer sealed = make_word(UST_MEMORY_SEALED, 7);
    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        fail_launches(2, errors[i]);
        expect_number(assert_done(PLAY(.idempotent = true))->attempts, 3);
        fail_launches(1, errors[i]);
        expect_number(assert_result(PLAY(), UST_UNKNOWN, UST_E_WORKER_LOST)->driver_error,
                      errors[i]);
    }
    expect_number(read_word(sealed), 7);
}

MOCK_TEST(after_an_ecc_error_durable_buffers_must_be_made_anew) {
    OPEN();
    ust_buffer old[] = {make_word(UST_MEMORY_SEALED, 7), make_word(UST_MEMORY_DURABLE, 8)};
    uint64_t reader = PLAY(.from = old[0]);
    assert_done(reader);
    fail_launches(1, CUDA_ERROR_ECC_UNCORRECTABLE);
    assert_done(PLAY(.idempotent = true));
    for (size_t i = 0; i < COUNT_OF(old); i++) {
        expect_number(ust_buffer_restore(device, old[i]), UST_E_STALE);
        expect_number(submit_cue(CUE(.from = old[i]), NEVER), UST_E_STALE);
    }
    ust_buffer fresh = make_word(UST_MEMORY_SEALED, 9);
    expect_number(read_word(fresh), 9);
    uint64_t later = PLAY(.from = fresh);
    assert_done(later);
    cr_expect_geq(record_of(later)->read_at - record_of(reader)->read_at, (uint64_t)2 * MIB,
                  "it is in the spoiled slab");
    wait_until(logged("must be made anew"));
}

MOCK_TEST(a_pool_makes_a_replica_anew_after_an_ecc_error) {
    open_pool(2, UST_DEVICE_POOL(.ordinals = (uint32_t[]){0, 0}, .placement = UST_ROUND_ROBIN));
    ust_buffer sealed = pool_word(UST_MEMORY_SEALED, 7);
    ust_buffer own = own_buffer(0, UST_MEMORY_HOST, 4);
    fail_launches(1, CUDA_ERROR_ECC_UNCORRECTABLE);
    assert_done(OFFER(.to = own, .idempotent = true));
    expect_number(info_of(0).driver_error, CUDA_ERROR_ECC_UNCORRECTABLE);
    for (int i = 0; i < 2; i++)
        assert_done(OFFER(.from = sealed));
    assert_done(pool_copy(COPY(.to = own, .from = sealed, .size = 4)));
    expect_number(*(uint32_t *)data_of(own), 7);
}

MOCK_TEST(a_job_that_read_spoiled_memory_is_not_replayed_on_it) {
    OPEN();
    ust_buffer sealed = make_word(UST_MEMORY_SEALED, 7);
    fail_launches(1, CUDA_ERROR_ECC_UNCORRECTABLE);
    uint64_t tag = PLAY(.from = sealed, .idempotent = true);
    expect_number(await(tag)->outcome, UST_UNKNOWN);
    expect_number(begun(tag), 0);
}

MOCK_TEST(ecc_errors_in_a_row_fail_the_device) {
    OPEN(.max_restarts = 2);
    fail_launches(100, CUDA_ERROR_ECC_UNCORRECTABLE);
    cr_expect_neq(await(PLAY(.idempotent = true))->outcome, UST_FAILED);
    wait_until(info().health == UST_HEALTH_FAILED);
    expect_number(card->errors_left, 97);
}

static void expect_poison_only_at_the_second(int error) {
    fail_launches(1, error);
    expect_number(assert_done(PLAY(.idempotent = true))->attempts, 2);
    fail_launches(2, error);
    expect_number(assert_result(PLAY(.idempotent = true), UST_FAILED, UST_E_FAULT)->attempts, 2);
}

MOCK_TEST(a_contained_error_makes_its_job_a_suspect) {
    OPEN();
    expect_poison_only_at_the_second(CONTAINED);
}

/* ---- Cards ---- */

MOCK_TEST(under_mps_there_is_a_warning_no_standby_and_no_blame_at_once) {
    card->under_mps = true;
    OPEN();
    expect_poison_only_at_the_second(CUDA_ERROR_ILLEGAL_ADDRESS);
    await_generation(4);
    expect_number(info().workers_started, 4);
    wait_until(logged("MPS") == 1);
}

MOCK_TEST(an_exclusive_card_has_one_worker_at_a_time) {
    card->compute_mode = CU_COMPUTEMODE_EXCLUSIVE_PROCESS;
    OPEN();
    fail_launches(1, CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_result(PLAY(), UST_FAILED, UST_E_FAULT);
    assert_done(PLAY());
    fail_over();
    assert_done(PLAY());
    expect_number(info().workers_started, 3);
    expect_number(card->contexts_refused, 0);
    wait_until(logged("exclusive-process mode") == 1);
    expect_no_open(UST_E_DRIVER, "exclusive-process mode");
}

MOCK_TEST(an_open_names_what_the_card_lacks) {
    static const struct {
        int attribute;
        const char *words;
    } features[] = {
        {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, "lacks memory pools"},
        {CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, "lacks virtual memory"},
        {CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, "descriptor"},
        {CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS, "lacks 64-bit stream writes"}};
    for (size_t i = 0; i < COUNT_OF(features); i++) {
        card->lacks = features[i].attribute;
        expect_no_open(UST_E_DRIVER, features[i].words);
    }
    *card = (struct mock_card){.compute_mode = CU_COMPUTEMODE_PROHIBITED};
    expect_no_open(UST_E_DRIVER, "prohibited");
    *card = (struct mock_card){.driver_version = 12020};
    expect_no_open(UST_E_NO_DEVICE, "older than 12.4");
}

MOCK_TEST(a_module_too_new_for_the_driver_is_told_both_versions) {
    static const char text[] = "// Cuda compilation tools, release 13.1, V13.1.80\n.version 9.1\n";
    card->driver_version = 12040;
    OPEN(.standbys = UST_NONE);
    card->load_error = CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    assert_ok(ust_module_load(device, text, sizeof text, fresh_address(), &(ust_module){0}));
    expect_words(assert_result(latest_tag(), UST_FAILED, UST_E_BAD_MODULE)->detail,
                 "CUDA 13.1, and the driver is for CUDA 12.4");
}

/* ---- Kernels ---- */

static uint64_t launch_nothing(ust_kernel nothing, uint32_t blocks) {
    return submit(0, UST_JOB(UST_STEPS(UST_LAUNCH(.kernel = nothing, .grid = {.x = blocks},
                                                  .block = {.x = 1})),
                             .idempotent = true, .coalesce = UST_COALESCE_ALWAYS));
}

MOCK_TEST(no_node_of_a_graph_is_patched_to_other_clusters) {
    OPEN(.standbys = UST_NONE);
    ust_kernel nothing = find_kernel("nothing");
    for (int round = 0; round < 3; round++) {
        uint64_t held = HOLD();
        for (int i = 0; i < 64; i++)
            round == 1 ? launch_nothing(nothing, MOCK_CLUSTER)
                       : PLAY(.idempotent = true, .coalesce = UST_COALESCE_ALWAYS);
        release(held);
        for (uint64_t tag = held; tag <= latest_tag(); tag++)
            assert_done(tag);
    }
    cr_expect_gt(info().jobs_coalesced, 0);
    expect_number(card->wrong_clusters, 0);
    expect_words(
        assert_result(launch_nothing(nothing, MOCK_CLUSTER + 2), UST_FAILED, UST_E_BAD_SHAPE)
            ->detail,
        "clusters of 4x1x1");
}

MOCK_TEST(a_grid_that_counts_clusters_need_be_no_multiple_of_them) {
    static const char text[] = ".visible .entry nothing() .blocksareclusters { ret; }";
    OPEN(.standbys = UST_NONE);
    assert_ok(ust_module_load(device, text, sizeof text, UST_NOWHERE, &module));
    assert_done(launch_nothing(find_kernel("nothing"), MOCK_CLUSTER - 1));
}

MOCK_TEST(what_kernels_print_leaves_the_driver_when_idle_and_before_a_shutdown) {
    OPEN(.standbys = UST_NONE, .spin = UST_SECONDS(1));
    ust_kernel nothing = find_kernel("nothing");
    assert_done(launch_nothing(nothing, MOCK_CLUSTER));
    wait_until(card->lines_printed == 1);
    launch_nothing(nothing, MOCK_CLUSTER);
    close_rig();
    expect_number(card->lines_printed, 2);
}

/* ---- Stalls ---- */

/* Requests are served in order, so the earlier ones have been when this one is done. */
static void expect_no_stall(uint64_t held) {
    assert_ok(ust_buffer_free(device, make_buffer(UST_MEMORY_DEVICE, 1)));
    assert_done(PLAY(.stream = 1));
    expect_number(ended(held), 0);
}

static ust_module load_again(void) {
    struct image image = kernels_for(UST_BACKEND_CUDA);
    ust_module again = {0};
    assert_ok(ust_module_load(device, image.bytes, image.size, fresh_address(), &again));
    return again;
}

MOCK_TEST(freeing_and_searching_wait_for_no_kernel_and_memory_returns_when_idle) {
    OPEN(.standbys = UST_NONE);
    int64_t pinned = card->pinned;
    ust_buffer buffer = make_buffer(UST_MEMORY_HOST, MIB);
    ust_module other = load_again();
    assert_done(latest_tag());
    uint64_t held = HOLD();
    assert_ok(ust_buffer_free(device, buffer));
    assert_ok(ust_module_free(device, other));
    find_kernel("echo");
    expect_no_stall(held);
    release(held);
    wait_until(card->pinned == pinned && card->modules == 1);
}

MOCK_TEST(jobs_pass_a_module_that_waits_to_be_loaded) {
    OPEN(.standbys = UST_NONE);
    uint64_t held = HOLD();
    load_again();
    uint64_t load = latest_tag();
    for (int i = 0; i < 3; i++)
        assert_done(PLAY(.stream = 1));
    expect_number(ended(held), 0);
    release(held);
    assert_done(load);
}

MOCK_TEST(memory_that_is_put_off_causes_no_refusal) {
    OPEN(.standbys = UST_NONE);
    ust_buffer buffer = make_buffer(UST_MEMORY_HOST, MIB);
    card->pin_limit = card->pinned;
    uint64_t held = HOLD();
    assert_ok(ust_buffer_free(device, buffer));
    expect_no_stall(held);
    uint64_t last = PLAY(.stream = 2, .lasts = UST_MS(100));
    assert_ok(ust_buffer_alloc(device, UST_MEMORY_HOST, MIB, fresh_address(), &buffer));
    release(held);
    assert_done(latest_tag());
    assert_done(last);
}

/* Each job is queued before the last has ended. */
MOCK_TEST(memory_that_is_put_off_returns_under_constant_load) {
    OPEN(.standbys = UST_NONE);
    int64_t pinned = card->pinned;
    ust_buffer buffer = make_buffer(UST_MEMORY_HOST, MIB);
    uint64_t tag = PLAY(.lasts = UST_MS(100));
    PLAY(.lasts = UST_MS(100));
    wait_until(begun(tag));
    assert_ok(ust_buffer_free(device, buffer));
    for (int i = 0; i < 150 && card->pinned != pinned; i++) {
        PLAY(.lasts = UST_MS(100));
        assert_done(tag++);
    }
    expect_number(card->pinned, pinned);
}

/* ---- Guarded modules ---- */

static ust_kernel_info guards_of(ust_kernel kernel) {
    ust_kernel_info about = {.struct_size = sizeof about};
    expect_number(ust_kernel_query(device, kernel, &about), UST_OK);
    return about;
}

static uint64_t launch_largest_block(void) {
    return SUBMIT(
        UST_LAUNCH(.kernel = find_kernel("nothing"), .grid = {MOCK_CLUSTER}, .block = {1024}));
}

MOCK_TEST(a_guarded_fatbin_runs_in_every_worker) {
    OPEN(.guard = UST_GUARD_ALWAYS, .guard_required = true);
    cr_expect(guards_of(play_kernel).guarded);
    assert_done(PLAY());
    fail_over();
    assert_done(PLAY());
}

MOCK_TEST(a_kernel_keeps_its_largest_block_though_guards_take_registers) {
    card->guards_take_registers = true;
    OPEN(.guard = UST_GUARD_ALWAYS, .guard_required = true, .standbys = UST_NONE);
    assert_done(launch_largest_block());
    expect_number(card->modules, 1);
}

MOCK_TEST(a_module_whose_guards_the_driver_refuses_runs_unguarded_and_says_so) {
    card->refuses_guards = true;
    OPEN(.guard = UST_GUARD_ALWAYS);
    ust_kernel_info about = guards_of(play_kernel);
    cr_expect(!about.guarded && !about.guardable);
    expect_words(about.why_not, "unsupported .version");
    assert_done(PLAY());
}

MOCK_TEST(a_cubin_is_never_passed_off_as_guarded) {
    OPEN(.guard = UST_GUARD_ALWAYS);
    struct image cubin = image_beside("kernels.cubin");
    ust_module refused;
    expect_number(ust_module_load_image(
                      device,
                      UST_IMAGE(.data = cubin.bytes, .size = cubin.size, .guard_required = true),
                      fresh_address(), &refused),
                  UST_OK);
    expect_words(assert_result(latest_tag(), UST_FAILED, UST_E_UNGUARDABLE)->detail, "cubin");
    expect_number(ust_module_load(device, cubin.bytes, cubin.size, UST_NOWHERE, &module), UST_OK);
    ust_kernel_info about = guards_of(find_kernel("nothing"));
    cr_expect_not(about.guarded);
    expect_words(about.why_not, "cubin");
    assert_done(launch_largest_block());
}

MOCK_TEST(a_template_instance_is_found_in_every_worker_and_guarded_with_no_ptx_to_compile) {
    static const char text[] = "namespace ns { template <class T, int N> __global__ void nothing() "
                               "{ __shared__ volatile T s[N]; s[threadIdx.x] = 1; } }\n"
                               "typedef float real;";
    const char *kernels[] = {"ns::nothing<real, 2 * 64>", NULL};
    OPEN();
    for (ust_guard guard = UST_GUARD_OFF; guard <= UST_GUARD_ALWAYS; guard++) {
        assert_ok(ust_module_compile(device,
                                     UST_SOURCE(.text = text, .kernels = kernels, .guard = guard),
                                     UST_NOWHERE, &module));
        ust_kernel found[] = {find_kernel(kernels[0]), find_kernel("ns::nothing<float, 128>")};
        fail_over();
        for (size_t i = 0; i < COUNT_OF(found); i++) {
            expect_number(guards_of(found[i]).guarded, guard == UST_GUARD_ALWAYS);
            RUN(UST_LAUNCH(.kernel = found[i], .grid = {MOCK_CLUSTER}, .block = {1}));
        }
    }
    expect_number(card->texts_loaded, 0);
    ust_kernel missing;
    assert_ok(ust_kernel_find(device, module, "ns::nothing<int, 1>", fresh_address(), &missing));
    expect_words(assert_result(latest_tag(), UST_FAILED, UST_E_NOT_FOUND)->detail,
                 "\n  ns::nothing<float, 128>()");
}
