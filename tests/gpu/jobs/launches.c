/* Clusters, cooperative and programmatic launches, priorities, large and struct arguments, tensor
 * maps and what a kernel needs. */
#include "gpu/jobs/stage.h"
#include "gpu/rig/crew.h"

enum { TYPE_UINT32 = 2 };

DEVICE_TEST(a_struct_gets_its_buffers_addresses_in_each_worker_and_guards_know_them) {
    OPEN();
    load_kinds(UST_GUARD_ALWAYS);
    uint32_t *words;
    ust_buffer to = make_words(&words);
    ust_buffer from = make_word(UST_MEMORY_SEALED, 40);
    ust_kernel add = kernel_of(kinds, "add");
    struct sum sum = {.more = 2}, other = {0};
#define ADD(...) UST_LAUNCH(.kernel = add, ONE_THREAD, __VA_ARGS__)
#define FIELDS(access, ...) \
    UST_FURTHER(UST_IN(from, .value = &sum.from), access(to, .value = &sum.to, __VA_ARGS__))
    for (size_t i = 0; i < 2; i++) {
        RUN(ADD(UST_ARGS(UST_VALUE(sum)), FIELDS(UST_OUT, .offset = (i + 1) * sizeof *words)));
        expect_number(words[i + 1], 42);
        fail_over();
    }
    cr_expect_null(sum.to);
    assert_contained(SUBMIT(ADD(UST_ARGS(UST_VALUE(sum)), FIELDS(UST_OUT, .size = 2))),
                     UST_FAULT_BOUNDS);
    expect_refusal(TRY(UST_STEPS(ADD(UST_ARGS(UST_VALUE(other)), FIELDS(UST_OUT)))), UST_E_INVALID,
                   "not a field");
    expect_refusal(TRY(UST_STEPS(ADD(UST_ARGS(UST_VALUE(sum), UST_VALUE(sum)), FIELDS(UST_OUT)))),
                   UST_E_INVALID, "exactly one");
    expect_refusal(TRY(UST_STEPS(ADD(UST_ARGS(UST_VALUE(sum)),
                                     UST_FURTHER(UST_OUT(to, .value = (char *)&sum.to + 1))))),
                   UST_E_INVALID, "not a field");
}

HOST_TEST(a_pool_keeps_its_own_copy_of_fields_and_tensor_maps_and_refuses_what_is_one_devices) {
    open_pool(2, UST_REF(ust_device_pool_options));
    struct image image = image_beside("jobs/kinds.so");
    ust_kernel add, tile;
    assert_ok(ust_device_pool_module_load(pool, image.bytes, image.size, UST_NOWHERE, &kinds));
    assert_ok(ust_device_pool_kernel_find(pool, kinds, "add", UST_NOWHERE, &add));
    assert_ok(ust_device_pool_kernel_find(pool, kinds, "tile", UST_NOWHERE, &tile));
    ust_buffer from = pool_word(UST_MEMORY_HOST, 0), to = pool_buffer(UST_MEMORY_HOST, 16);
    uint64_t held = OFFER(.hold = 1, .to = from, .digit = 4);
    struct sum sum = {.more = 2};
    ust_tensor_map map =
        UST_INIT(ust_tensor_map, .type = TYPE_UINT32, .rank = 1, .sizes = {4}, .box = {4});
    const ust_job *jobs[] = {
        UST_JOB(UST_STEPS(ADD(UST_ARGS(UST_VALUE(sum)), FIELDS(UST_OUT)))),
        UST_JOB(UST_STEPS(UST_LAUNCH(.kernel = tile, ONE_THREAD,
                                     UST_ARGS(UST_IN(to, .tensor_map = &map), UST_IN(from),
                                              UST_VALUE(sum.more), UST_VALUE(sum.more)))))};
    for (size_t i = 0; i < LENGTH(jobs); i++)
        assert_ok(ust_device_pool_submit(pool, jobs[i], fresh_address()));
    sum.more = map.rank = 0;
    pool_record(held)->released = 1;
    assert_done(held + 1);
    expect_number(*words_of(to), 6);
    expect_words(assert_result(held + 2, UST_FAILED, UST_E_BAD_ARGUMENTS)->detail,
                 "tensor maps need");
    expect_refusal(ust_device_pool_submit(pool, UST_JOB(.id = &(ust_job_id){0}), NEVER),
                   UST_E_INVALID, "not for a pool");
}

DEVICE_TEST(a_launch_takes_the_drivers_largest_parameters_alone_and_in_a_graph) {
    enum { JOBS = 8 };
    OPEN();
    load_kinds(UST_GUARD_OFF);
    uint32_t *words;
    ust_buffer to = make_words(&words);
    ust_kernel add_up = kernel_of(kinds, "add_up");
    static struct wide wide;
    static char one_more;
    uint64_t held = HOLD();
    for (uint32_t i = 0; i < JOBS; i++) {
        wide.words[0] = 1;
        wide.words[LENGTH(wide.words) - 1] = i;
        submit(0, UST_JOB(UST_STEPS(UST_LAUNCH(.kernel = add_up, ONE_THREAD,
                                               UST_ARGS(UST_OUT(to, .offset = i * sizeof *words),
                                                        UST_VALUE(wide)))),
                          .coalesce = i ? UST_COALESCE_ALWAYS : UST_COALESCE_NEVER));
    }
    release(held);
    assert_done(latest_tag());
    for (uint32_t i = 0; i < JOBS; i++)
        expect_number(words[i], 1 + i);
    cr_expect_geq(info().jobs_coalesced, 4);

    ust_step step =
        UST_LAUNCH(.kernel = add_up, ONE_THREAD, UST_ARGS(UST_OUT(to), UST_VALUE(wide)));
    RUN(step, step, step, step, step, step, step, step);
    expect_refusal(TRY(UST_STEPS(step, step, step, step, step, step, step, step, step)),
                   UST_E_LIMIT, "256 KiB");
    expect_refusal(
        TRY(UST_STEPS(UST_LAUNCH(.kernel = add_up, ONE_THREAD,
                                 UST_ARGS(UST_OUT(to), UST_VALUE(wide), UST_VALUE(one_more))))),
        UST_E_LIMIT, "UST_MAX_LAUNCH_BYTES");
}

DEVICE_TEST(clusters_and_cooperative_and_programmatic_launches_keep_their_order) {
    OPEN();
    uint32_t *words;
    ust_buffer buffer = make_words(&words);
    struct mix one = {0, 1}, two = {0, 2};
    ust_step steps[] = {
        MIX(buffer, one, .programmatic = true), MIX(buffer, two, .programmatic = true),
        MIX(buffer, one, .programmatic = true), MIX(buffer, two, .cooperative = true),
        MIX(buffer, one, .cluster = {.x = 2})};
    steps[4].grid.x = 4;
    for (ust_guard guard = UST_GUARD_OFF; guard <= UST_GUARD_ALWAYS; guard++) {
        load_kinds(guard);
        for (size_t i = 0; i < LENGTH(steps); i++)
            steps[i].kernel = mix_kernel;
        ust_prepared prepared;
        assert_ok(ust_job_prepare(device, UST_JOB(.steps = steps, .step_count = LENGTH(steps)),
                                  fresh_address(), &prepared));
        assert_done(latest_tag());
        for (int as_graph = 0; as_graph < 2; as_graph++) {
            words[0] = 0;
            assert_done(submit(0, as_graph ? UST_JOB(.prepared = prepared)
                                           : UST_JOB(.steps = steps, .step_count = LENGTH(steps))));
            expect_number(words[0], MIXED(MIXED(MIXED(MIXED(1, 2), 1), 2), 1));
        }
    }
    const struct result *uneven = assert_result(
        SUBMIT(steps[0], MIX(buffer, one, .cluster = {.x = 2})), UST_FAILED, UST_E_BAD_SHAPE);
    expect_words(uneven->detail, "whole clusters of 2x1x1");
    expect_number(uneven->failed_step, 2);
    expect_refusal(TRY(UST_STEPS(MIX(buffer, one, .cluster = {.x = 3, .y = 6}))), UST_E_BAD_SHAPE,
                   "16 blocks");
    expect_refusal(TRY(UST_STEPS(MIX(buffer, one, .cluster = {.y = 2}))), UST_E_BAD_SHAPE,
                   "cluster.x");
}

DEVICE_TEST(a_stream_of_another_priority_follows_the_jobs_of_its_lanes_last_owner) {
    OPEN();
    ust_buffer word = make_word(UST_MEMORY_HOST, 0);
    ust_stream others[UST_MAX_STREAMS - STREAMS];
    for (size_t i = 0; i < LENGTH(others); i++)
        assert_ok(ust_stream_create_with(device, UST_STREAM(.priority = i % (UST_MAX_PRIORITY + 1)),
                                         &others[i]));
    uint64_t held = HOLD(.to = word, .digit = 1);
    PLAY(.from = word, .to = word, .digit = 2);
    assert_ok(ust_stream_free(device, streams[0]));
    expect_refusal(
        ust_stream_create_with(device, UST_STREAM(.priority = UST_MAX_PRIORITY + 1), &streams[0]),
        UST_E_LIMIT, "UST_MAX_PRIORITY");
    assert_ok(
        ust_stream_create_with(device, UST_STREAM(.priority = UST_MAX_PRIORITY), &streams[0]));
    uint64_t last = PLAY(.from = word, .to = word, .digit = 3);
    release(held);
    assert_done(last);
    fail_over();
    assert_done(PLAY(.from = word, .to = word, .digit = 4));
    expect_number(read_word(word), 1234);

    ust_kernel_info known = info_on(play_kernel);
    expect_number(known.max_threads, 1024);
    cr_expect(known.best_threads && known.best_threads <= known.max_threads);
    cr_expect_geq(known.max_shared_bytes, 48 << 10);
    expect_number(known.registers != 0, backend == UST_BACKEND_CUDA);
}

static const int32_t tile_x = 4, tile_y = 2;

#define TILE(kernel_, to, ...)                  \
    UST_LAUNCH(.kernel = (kernel_), ONE_THREAD, \
               UST_ARGS(UST_IN(__VA_ARGS__), UST_OUT(to), UST_VALUE(tile_x), UST_VALUE(tile_y)))

HOST_TEST(a_tensor_map_that_cannot_work_is_refused_with_its_cause) {
    static const struct {
        ust_tensor_map map;
        size_t offset;
        ust_status status;
        const char *words;
    } cases[] = {
#define MAP(...) UST_INIT(ust_tensor_map, .type = TYPE_UINT32, __VA_ARGS__)
        {MAP(.rank = 6), 0, UST_E_INVALID, "rank"},
        {UST_INIT(ust_tensor_map, .type = 13, .rank = 1), 0, UST_E_INVALID, "packed"},
        {MAP(.rank = 1, .sizes = {8}, .box = {3}), 0, UST_E_INVALID, "rows"},
        {MAP(.rank = 1, .sizes = {8}, .box = {12}, .swizzle = 1), 0, UST_E_INVALID,
         "wider than its swizzle"},
        {MAP(.rank = 1, .sizes = {8}, .box = {4}, .fill = 1), 0, UST_E_INVALID, "NaN"},
        {MAP(.rank = 2, .sizes = {8}, .box = {4, 1}), 0, UST_E_INVALID, "sizes"},
        {MAP(.rank = 2, .sizes = {8, 1}, .box = {4, 257}), 0, UST_E_INVALID, "256"},
        {MAP(.rank = 2, .sizes = {7, 2}, .box = {4, 1}), 0, UST_E_INVALID, "strides"},
        {MAP(.rank = 2, .sizes = {4, 1ULL << 32}, .strides = {1ULL << 39}, .box = {4, 1}), 0,
         UST_E_INVALID, "any memory"},
        {MAP(.rank = 1, .sizes = {8}, .box = {4}), 8, UST_E_INVALID, "offset"},
        {MAP(.rank = 2, .sizes = {32, 32}, .box = {4, 1}), 16, UST_E_OUT_OF_RANGE, "reaches past"},
        {MAP(.rank = 2, .sizes = {5, 2}, .strides = {4080}, .box = {4, 1}), 0, UST_E_OUT_OF_RANGE,
         "reaches past"}};
    OPEN();
    load_kinds(UST_GUARD_OFF);
    uint32_t *words;
    ust_buffer buffer = make_words(&words);
    ust_kernel tile = kernel_of(kinds, "tile");
    for (size_t i = 0; i < LENGTH(cases); i++)
        expect_refusal(TRY(UST_STEPS(TILE(tile, buffer, buffer, .offset = cases[i].offset,
                                          .tensor_map = &cases[i].map))),
                       cases[i].status, cases[i].words);
    ust_tensor_map fits = MAP(.rank = 2, .sizes = {4, 2}, .strides = {4080}, .box = {4, 1});
    expect_words(assert_result(SUBMIT(TILE(tile, buffer, buffer, .tensor_map = &fits)), UST_FAILED,
                               UST_E_BAD_ARGUMENTS)
                     ->detail,
                 "tensor maps need a card");
}

/* ---- What only a card can show ---- */

static void expect_tile(const uint32_t *tile, uint32_t first, uint32_t width) {
    for (uint32_t i = 0; i < TILE_HEIGHT * TILE_WIDTH; i++)
        expect_number(tile[i], first + (tile_y + i / TILE_WIDTH) * width + tile_x + i % TILE_WIDTH);
}

CUDA_TEST(a_tensor_map_reads_its_tile_before_and_after_a_failover) {
    enum { WIDTH = 16, HALF = WORDS / 2 };
    OPEN();
    load_kinds(UST_GUARD_ALWAYS);
    uint32_t *words;
    ust_buffer to = make_words(&words);
    ust_buffer tensor = make_buffer(UST_MEMORY_SEALED, WORDS * sizeof *words);
    for (uint32_t i = 0; i < WORDS; i++)
        words[i] = i;
    RUN(UST_COPY(.to = tensor, .from = to, .size = WORDS * sizeof *words));
    ust_kernel tile = kernel_of(kinds, "tile");
    cr_expect_not(info_on(tile).guarded);
    ust_step step = TILE(tile, to, tensor,
                         .tensor_map = UST_TENSOR_MAP(.type = TYPE_UINT32, .rank = 2,
                                                      .sizes = {WIDTH, HALF / WIDTH},
                                                      .box = {TILE_WIDTH, TILE_HEIGHT}));
    ust_prepared prepared;
    assert_ok(ust_job_prepare(device,
                              UST_JOB(UST_STEPS(step, step, step, step), UST_ARGS(UST_IN(tensor))),
                              UST_NOWHERE, &prepared));
    for (int round = 0; round < 2; round++) {
        RUN(step);
        expect_tile(words, 0, WIDTH);
        assert_done(submit(0, UST_JOB(.prepared = prepared,
                                      UST_ARGS(UST_IN(tensor, .offset = HALF * sizeof *words)))));
        expect_tile(words, HALF, WIDTH);
        fail_over();
    }
}

/* Alone, and then four times over as a graph whose buffer is set anew. */
static void run_both_ways(ust_step step, ust_buffer buffer,
                          void (*check)(uint32_t *words, ust_step step)) {
    uint32_t *words = data_of(buffer);
    ust_prepared prepared;
    assert_ok(ust_job_prepare(
        device, UST_JOB(UST_STEPS(step, step, step, step), UST_ARGS(UST_INOUT(buffer))),
        fresh_address(), &prepared));
    assert_done(latest_tag());
    RUN(step);
    check(words, step);
    assert_done(submit(0, UST_JOB(.prepared = prepared, UST_ARGS(UST_INOUT(buffer)))));
    check(words, step);
}

static void check_neighbours(uint32_t *words, ust_step step) {
    for (uint32_t i = 0, size = step.cluster.x; i < step.grid.x; i++)
        expect_number(words[i], i - i % size + (i + 1) % size);
    memset(words, 0, WORDS * sizeof *words);
}

static void check_roll_call(uint32_t *words, ust_step step) {
    cr_expect(words[0] && words[0] % step.grid.x == 0);
    expect_number(words[1], words[0]);
    memset(words, 0, WORDS * sizeof *words);
}

CUDA_TEST(blocks_of_a_cluster_share_memory_and_those_of_a_cooperative_grid_wait_for_each_other) {
    OPEN();
    load_kinds(UST_GUARD_OFF);
    uint32_t *words;
    ust_buffer buffer = make_words(&words);
    ust_step step = UST_LAUNCH(.kernel = kernel_of(kinds, "ask_neighbour"), .grid = {.x = 32},
                               .block = {.x = 1}, UST_ARGS(UST_INOUT(buffer)));
    for (step.cluster.x = 2; step.cluster.x <= 16; step.cluster.x *= 2)
        run_both_ways(step, buffer, check_neighbours);

    step.kernel = kernel_of(kinds, "roll_call");
    step.cluster.x = 0;
    step.cooperative = true;
    step.block.x = 128;
    run_both_ways(step, buffer, check_roll_call);
    step.grid.x = 1 << 20;
    expect_words(assert_result(SUBMIT(step), UST_FAILED, UST_E_BAD_SHAPE)->detail,
                 "a cooperative grid has at most");
}
