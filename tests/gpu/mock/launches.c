/* What the `cuda` backend asks of the driver for each kind of launch, and for a prepared job. */
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "gpu/mock/suite.h"

struct mock_card *card;

static void install_card(void) {
    char path[64];
    int fd = memfd_create("card", MFD_CLOEXEC);
    cr_assert_eq(ftruncate(fd, sizeof *card), 0);
    card = mmap(NULL, sizeof *card, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    cr_assert_neq(card, MAP_FAILED);
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), fd);
    setenv(MOCK_VARIABLE, path, 1);
    prefer_libraries_beside("mock");
}

TestSuite(mock, .init = install_card, .timeout = SUITE_TIMEOUT);

static ust_step shaped(ust_step step, uint32_t blocks, uint32_t cluster, bool cooperative) {
    step.grid.x = blocks;
    step.cluster.x = cluster;
    step.cooperative = cooperative;
    step.programmatic = true;
    return step;
}

#define SHAPED(...) shaped(CUE_STEP(0, .deed = BEHAVE), __VA_ARGS__)

static void expect_bad_shape(ust_step step, const char *words) {
    uint64_t tag = submit(0, UST_JOB(.steps = &step, .step_count = 1));
    expect_words(assert_result(tag, UST_FAILED, UST_E_BAD_SHAPE)->detail, words);
}

MOCK_TEST(launches_have_their_attributes_and_what_cannot_fit_is_not_launched) {
    enum { ROOM = MOCK_PROCESSORS * MOCK_BLOCKS_EACH };
    OPEN();
    RUN(SHAPED(6, 3, false), SHAPED(ROOM, 0, true), SHAPED(ROOM, ROOM, true));
    expect_number(card->cluster_blocks, 3 + ROOM);
    expect_number(card->cooperative, 2);
    expect_number(card->programmatic, 2); /* not the first */

    expect_bad_shape(SHAPED(ROOM + 1, 0, true), "a cooperative grid has at most 12 such blocks");
    expect_bad_shape(SHAPED(15, 5, true), "a cooperative grid has at most 10 such blocks");
    expect_bad_shape(SHAPED(16, 16, false), "no room for a cluster of 16");
    expect_bad_shape((ust_step)UST_LAUNCH(.kernel = find_kernel("nothing"), .grid = {.x = 8},
                                          .block = {.x = 1}, .cluster = {.x = 2}),
                     "compiled for clusters of 4x1x1");
    expect_number(card->launches, 3);

    ust_stream urgent;
    assert_ok(ust_stream_free(device, streams[0]));
    assert_ok(ust_stream_create_with(device, UST_STREAM(.priority = 3), &urgent));
    wait_until(card->lowest_priority == -3);

    ust_kernel_info known = UST_INIT(ust_kernel_info);
    assert_ok(ust_kernel_query(device, play_kernel, &known));
    expect_number(known.registers, MOCK_REGISTERS);
    expect_number(known.best_threads, MOCK_BEST_THREADS);
}

MOCK_TEST(an_older_card_refuses_clusters_and_runs_programmatic_launches_in_turn) {
    card->is_before_hopper = true;
    OPEN();
    expect_bad_shape(SHAPED(4, 2, false), "compute capability 9.0");
    RUN(SHAPED(1, 0, false), SHAPED(1, 0, false));
    expect_number(card->programmatic, 0);
}

/* `total` adds up the words of its struct, and so those of the map in it. */
MOCK_TEST(a_tensor_map_is_made_in_each_worker_from_the_buffer_that_it_is_given) {
    enum { WIDTH = 8, HEIGHT = 3, BOX = 4, SIZE = sizeof(uint32_t[2][HEIGHT][WIDTH]) };
    enum { OF_SHAPE = CU_TENSOR_MAP_DATA_TYPE_UINT32 + WIDTH + HEIGHT + 4 * WIDTH + BOX + 1 };
    OPEN();
    static struct bulk bulk;
    ust_buffer sum = make_word(UST_MEMORY_HOST, 0);
    ust_buffer tensors[] = {make_buffer(UST_MEMORY_HOST, SIZE), make_buffer(UST_MEMORY_HOST, SIZE)};
    uint32_t *words[] = {data_of(tensors[0]), data_of(tensors[1])};
    words[0][0] = 1000;
    words[1][BOX] = 20000;
    const ust_tensor_map *map = UST_TENSOR_MAP(.type = CU_TENSOR_MAP_DATA_TYPE_UINT32, .rank = 2,
                                               .sizes = {WIDTH, HEIGHT}, .box = {BOX, 1});
    ust_step step =
        UST_LAUNCH(.kernel = find_kernel("total"), ONE_THREAD,
                   UST_ARGS(UST_INOUT(sum), UST_VALUE(bulk)),
                   UST_FURTHER(UST_IN(tensors[0], .value = &bulk.words[30], .tensor_map = map)));
    RUN(step);
    expect_number(read_word(sum), 1000 + OF_SHAPE);

    ust_prepared four;
    assert_ok(ust_job_prepare(
        device, UST_JOB(UST_STEPS(step, step, step, step), UST_ARGS(UST_IN(tensors[0]))),
        UST_NOWHERE, &four));
    expect_refusal(TRY(.prepared = four, UST_ARGS(UST_IN(tensors[1], .offset = 8))), UST_E_INVALID,
                   "multiple of 16");
    expect_refusal(TRY(.prepared = four, UST_ARGS(UST_IN(tensors[1], .offset = SIZE / 2 + 16))),
                   UST_E_OUT_OF_RANGE, "reaches past");
    for (int round = 0; round < 2; round++) {
        write_word(sum, 0);
        assert_done(
            submit(0, UST_JOB(.prepared = four, UST_ARGS(UST_IN(tensors[1], .offset = 16)))));
        expect_number(read_word(sum), 4 * (20000 + OF_SHAPE));
        fail_over();
    }
}

MOCK_TEST(a_prepared_job_is_one_graph_in_each_worker_and_only_what_changes_is_set) {
    enum { STEPS = 10 };
    OPEN();
    struct cue_room usual, changing;
    ust_step steps[STEPS];
    for (size_t i = 0; i < STEPS; i++)
        steps[i] = cue_step(CUE(.deed = BEHAVE), 0, i == 3 ? &changing : &usual);
    steps[5] = shaped(steps[5], 4, 2, false);
    steps[6] = shaped(steps[6], 1, 0, true);
    ust_prepared prepared;
    assert_ok(ust_job_prepare(
        device,
        UST_JOB(.steps = steps, .step_count = STEPS, UST_ARGS(UST_VALUE(changing.part.digit))),
        fresh_address(), &prepared));
    assert_done(latest_tag());
    await_standbys(1);
    expect_number(card->graphs_uploaded, 2);
    expect_number(card->cluster_blocks, 2 * 2);
    expect_number(card->cooperative, 2 * 1);
    expect_number(card->programmatic, 2 * 2);

    static const uint32_t digits[] = {1, 2, 2, 3};
    for (size_t i = 0; i < LENGTH(digits); i++)
        assert_done(submit(i % 2, UST_JOB(.prepared = prepared, UST_ARGS(UST_VALUE(digits[i])))));
    expect_number(card->nodes_set, 3);
    expect_number(card->graph_launches, LENGTH(digits));
    expect_number(card->launches, 0);
    expect_number(ended(0), STEPS * LENGTH(digits));
}
