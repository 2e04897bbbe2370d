/* Threads that submit on streams of their own to buffers that they share, while jobs are cancelled,
 * a buffer is freed under them and workers are killed.
 *
 * A job writes its number to two cells, or reads one. A counter brackets each call of ust_submit. A
 * read must see a write that was not submitted after it, and none that a later one had replaced. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "gpu/rig/cue.h"

enum { THREADS = 8, CELLS = 3, ROUNDS = 5, ROUND_JOBS = 800, JOBS = ROUNDS * ROUND_JOBS };

/* Its submitter writes all but `outcome` and `completions`. Number 0 is the cells' first value. */
static struct access {
    uint64_t began, ended;
    uint32_t written; /* a bit for each cell; 0 for a read */
    uint32_t cell, thread;
    _Atomic bool cancelled;
    ust_outcome outcome;
    uint32_t completions;
} accesses[JOBS + 1];

static ust_stream own_streams[THREADS];
static ust_buffer cells[CELLS], outputs[THREADS], numbers, first_victim;
static _Atomic uint64_t victim_id, ticks;
static _Atomic uint32_t last_number, last_allowed;
static ust_inbox *receiver;

static ust_address address_for(uint32_t number) {
    return UST_TO(ust_inbox_actor(receiver), number);
}

static ust_step copy_of_word(ust_buffer to, size_t to_word, ust_buffer from, size_t from_word) {
    return (ust_step)UST_COPY(.to = to, .to_offset = to_word * sizeof(uint32_t), .from = from,
                              .from_offset = from_word * sizeof(uint32_t),
                              .size = sizeof(uint32_t));
}

static ust_status submit_access(uint32_t number, unsigned *seed) {
    struct access *access = &accesses[number];
    ust_step steps[3];
    size_t count = 0;
    access->cell = (uint32_t)rand_r(seed) % CELLS;
    access->written = 0;
    if (rand_r(seed) % 2) {
        uint32_t other = (access->cell + 1 + (uint32_t)rand_r(seed) % (CELLS - 1)) % CELLS;
        access->written = 1U << access->cell | 1U << other;
        steps[count++] = copy_of_word(cells[access->cell], 0, numbers, number);
        steps[count++] = copy_of_word(cells[other], 0, numbers, number);
    } else {
        steps[count++] = copy_of_word(outputs[access->thread], number, cells[access->cell], 0);
    }
    if (rand_r(seed) % 8 == 0)
        steps[count++] =
            copy_of_word(UST_SCRATCH, 0, (ust_buffer){first_victim.device, victim_id}, 0);
    access->began = ++ticks;
    ust_status status = ust_submit(device, own_streams[access->thread],
                                   UST_JOB(.steps = steps, .step_count = count,
                                           .scratch_size = sizeof(uint32_t), .idempotent = true),
                                   address_for(number));
    access->ended = ++ticks;
    return status;
}

static void replace_victim(void) {
    ust_buffer fresh;
    expect_ok(ust_buffer_alloc(device, UST_MEMORY_HOST, sizeof(uint32_t), UST_NOWHERE, &fresh));
    expect_ok(
        ust_buffer_free(device, (ust_buffer){fresh.device, atomic_exchange(&victim_id, fresh.id)}));
}

static void cancel(uint32_t number) {
    ust_status status = ust_job_cancel(device, address_for(number), UST_CANCEL_UNSTARTED);
    if (status)
        expect_status(status, UST_E_NOT_FOUND);
    else if (atomic_exchange(&accesses[number].cancelled, true))
        cr_expect_fail("job %u was cancelled twice", number);
}

static void *submit_accesses(void *stream) {
    uint32_t thread = (uint32_t)((ust_stream *)stream - own_streams);
    unsigned seed = thread;
    for (uint32_t number; (number = ++last_number) <= JOBS;) {
        block_until(number <= last_allowed);
        accesses[number].thread = thread;
        ust_status status = UST_OK;
        block_until((status = submit_access(number, &seed)) != UST_E_FULL && status != UST_E_FREED);
        expect_ok(status);
        if (rand_r(&seed) % 8 == 0)
            cancel(1 + (number + JOBS - (uint32_t)rand_r(&seed) % 32) % JOBS);
        if (rand_r(&seed) % 64 == 0)
            replace_victim();
    }
    return NULL;
}

static void receive(size_t count) {
    while (count--) {
        const ust_message *message = NULL;
        assert_ok(ust_inbox_receive(receiver, PATIENCE, &message));
        accesses[message->tag].outcome = ((const ust_completion *)message->data)->outcome;
        accesses[message->tag].completions++;
    }
}

static bool has_written(const struct access *write, uint32_t cell) {
    return write->outcome == UST_DONE && write->written >> cell & 1;
}

static void check_read(uint32_t number) {
    const struct access *read = &accesses[number];
    uint32_t seen = ((uint32_t *)data_of(outputs[read->thread]))[number];
    const struct access *write = &accesses[seen <= JOBS ? seen : 0];
    if (seen > JOBS || !has_written(write, read->cell) || write->began > read->ended)
        cr_assert_fail("job %u has read %u, which no earlier job wrote", number, seen);
    for (const struct access *later = accesses; later <= accesses + JOBS; later++)
        if (has_written(later, read->cell) && later->began > write->ended &&
            later->ended < read->began)
            cr_assert_fail("job %u has read %u, which job %td had replaced", number, seen,
                           later - accesses);
}

static void set_up(void) {
    OPEN(.max_pending = ROUND_JOBS / 4);
    assert_ok(ust_inbox_open(sys, &receiver));
    size_t size = (JOBS + 1) * sizeof(uint32_t);
    uint32_t *words = data_of(numbers = make_buffer(UST_MEMORY_HOST, size));
    for (uint32_t i = 0; i <= JOBS; i++)
        words[i] = i;
    for (size_t i = 0; i < CELLS; i++)
        cells[i] = make_word(UST_MEMORY_HOST, 0);
    for (size_t i = 0; i < THREADS; i++) {
        assert_ok(ust_stream_create(device, &own_streams[i]));
        memset(data_of(outputs[i] = make_buffer(UST_MEMORY_HOST, size)), 0xff, size);
    }
    victim_id = (first_victim = make_word(UST_MEMORY_HOST, 0)).id;
    accesses[0].written = UINT32_MAX;
}

static void race(bool kills) {
    set_up();
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, submit_accesses, &own_streams[i]), 0);
    for (size_t round = 0; round < ROUNDS; round++) {
        await_standbys(1);
        last_allowed += ROUND_JOBS;
        receive(ROUND_JOBS / 4);
        if (kills)
            fail_over();
        receive(ROUND_JOBS - ROUND_JOBS / 4);
    }
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (uint32_t number = 1; number <= JOBS; number++) {
        const struct access *access = &accesses[number];
        expect_number(access->completions, 1);
        expect_number(access->outcome, access->cancelled ? UST_NOT_STARTED : UST_DONE);
        if (!access->written && !access->cancelled)
            check_read(number);
    }
    expect_number(info().pending, 0);
}

DEVICE_TEST(many_threads_keep_the_order_of_shared_buffers_through_cancels_and_frees) {
    race(false);
}

DEVICE_TEST(many_threads_keep_the_order_of_shared_buffers_across_kills) {
    race(true);
}
