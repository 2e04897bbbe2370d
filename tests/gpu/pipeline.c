/* Streaming through a pipeline: order, back-pressure, failovers, poison, and each way to end. */
#include <time.h>

#include "gpu/rig/belt.h"
#include "gpu/rig/cue.h"

#define BYTES(chunks) ((size_t)(chunks)*CHUNK)
#define OPEN_BELT(chunks, ...) (OPEN(__VA_ARGS__), belt_open(), belt_reset(BYTES(chunks)))
#define FAILURE ((ust_status)(UST_E_USER + 5))

static void expect_all_freed(void) {
    expect_number(info().pending, 0);
    wait_until(!info().memory_used); /* a short run can end before its last buffers are made */
}

CALM_TEST(a_pipeline_delivers_input_of_any_size_in_order_and_frees_all_it_took) {
    static const struct {
        size_t bytes, piece, chunks;
        uint32_t slots;
    } runs[] = {{0, CHUNK, 0, SLOTS},        {1, CHUNK, 1, SLOTS},
                {BYTES(4), CHUNK, 4, SLOTS}, {BYTES(99) + 7, CHUNK, 100, SLOTS},
                {BYTES(5), CHUNK, 5, 1},     {BYTES(5), 333, 16, 3}};
    OPEN_BELT(0);
    for (size_t i = 0; i < 2 * LENGTH(runs); i++) { /* together they take over UST_MAX_STREAMS */
        belt_reset(runs[i / 2].bytes);
        belt.piece = runs[i / 2].piece;
        belt.halves = i % 2;
        START(.slots = runs[i / 2].slots, .result_size = belt.halves ? CHUNK / 2 : 0);
        expect_number(expect_whole(runs[i / 2].chunks)->repeats, 0);
        expect_number(belt.source_calls, runs[i / 2].chunks + 1);
        expect_all_freed();
    }
    expect_number(dead_letter_count(), 0);
}

HOST_TEST(a_pipeline_leaves_no_thread_or_descriptor_and_takes_no_more_memory_as_it_goes) {
    OPEN_BELT(200);
    await_standbys(1);
    size_t descriptors = count_descriptors(), threads = count_threads("ust");
    belt.at[199].sink_waits = true;
    START(.slots = UST_MAX_PIPELINE_SLOTS);
    wait_until(belt.sink_calls == 200);
    expect_number(info().memory_used, 2 * BYTES(UST_MAX_PIPELINE_SLOTS));
    belt.at[199].sink_waits = false;
    expect_whole(200);
    wait_until(count_descriptors() == descriptors && count_threads("ust") == threads);
}

HOST_TEST(a_waiting_source_holds_no_result_back_and_a_waiting_sink_stops_only_the_source) {
    OPEN_BELT(20);
    belt.at[2].source_waits = belt.at[5].sink_waits = true;
    START();
    wait_until(belt.sunk == 2);
    belt.at[2].source_waits = false;
    wait_until(belt.records[5 + SLOTS - 1].ended && !info().pending);
    expect_number(belt.source_calls, 5 + SLOTS);
    belt.at[5].sink_waits = false;
    expect_whole(20);
}

HOST_TEST(a_pipeline_waits_for_room_in_a_full_device) {
    OPEN_BELT(30, .max_pending = 1);
    uint64_t other = HOLD();
    START();
    wait_until(belt.source_calls == SLOTS);
    release(other);
    assert_done(other); /* which comes ahead of the report */
    expect_whole(30);
}

HOST_TEST(a_pipeline_that_cannot_ask_for_every_slot_does_not_interrupt_its_source) {
    fixture_start_with(UST_SYSTEM(.threads = 2, .max_tickets = UST_MAX_PIPELINE_SLOTS));
    OPEN_BELT(0);
    START(.slots = UST_MAX_PIPELINE_SLOTS);
    expect_whole(0);
}

HOST_TEST(mail_that_the_callbacks_bring_on_themselves_moves_no_chunk) {
    OPEN_BELT(20);
    belt.chatters = true;
    START();
    expect_whole(20);
    expect_number(belt.source_calls, 20 + 1);
}

HOST_TEST(a_callback_that_fails_ends_the_run_after_the_chunks_before_it) {
    OPEN_BELT(0);
    ust_status *says[] = {&belt.at[9].source_says, &belt.at[9].compute_says, &belt.at[9].sink_says};
    const char *words[] = {"chunk 9: the source", "chunk 9: compute", "chunk 9: the sink"};
    for (size_t i = 0; i < 2 * LENGTH(says); i++) {
        belt_reset(BYTES(20));
        ust_status status = *says[i / 2] = i % 2 ? UST_E_FULL : FAILURE;
        belt.at[10].source_waits = true; /* until it is interrupted */
        START();
        expect_words(expect_end(status, UST_FAILED, 9)->detail, words[i / 2]);
        expect_number(belt.sink_calls, says[i / 2] == &belt.at[9].sink_says ? 10 : 9);
        expect_all_freed();
    }
}

DEVICE_TEST(a_pipeline_resumes_after_a_kill_and_after_the_fault_of_another_job) {
    OPEN_BELT(40);
    belt.at[10].part.hold = belt.at[20].part.hold = 1;
    START();
    wait_until(belt.records[10].begun);
    signal_worker(SIGKILL);
    wait_until(belt.records[20].begun);
    assert_ok(submit_cue(CUE(.deed = ILLEGAL_ADDRESS), UST_NOWHERE));
    cr_expect_geq(expect_whole(40)->repeats, 2);
    expect_number(belt.records[10].begun, 2);
    expect_number(belt.records[20].begun, 2);
    expect_number(info().faults, 2);
    expect_all_freed();
}

DEVICE_TEST(a_poison_chunk_ends_the_run_after_those_before_it_and_is_named) {
    OPEN_BELT(40);
    belt.at[13].part.deed = belt.at[15].part.deed = ILLEGAL_ADDRESS;
    START();
    const ust_pipeline_report *report = expect_end(UST_E_FAULT, UST_FAILED, 13);
    expect_words(report->detail, "chunk 13: kernel ");
    expect_words(report->detail, " play<<<"); /* alone, if it was a suspect; else with the others */
    expect_words(report->driver_name, backend == UST_BACKEND_CUDA ? "ILLEGAL_ADDRESS" : "SIGSEGV");
    expect_words(report->detail, report->driver_name);
    cr_expect_neq(report->driver_error, 0);
    cr_expect_leq(belt.records[13].begun, 2);
    expect_all_freed();
}

HOST_TEST(a_chunk_that_faults_beside_another_job_is_found_guilty_alone) {
    OPEN_BELT(20);
    belt.at[6].part = (struct part){.hold = 1, .deed = ILLEGAL_ADDRESS};
    START();
    wait_until(belt.records[6].begun);
    assert_ok(submit_cue(CUE(.hold = 1), UST_NOWHERE));
    wait_until(begun(0));
    belt.records[6].released = 1;
    expect_end(UST_E_FAULT, UST_FAILED, 6);
    expect_number(belt.records[6].begun, 2);
}

HOST_TEST(a_chunk_that_hangs_is_poison_at_its_deadline) {
    OPEN_BELT(20);
    belt.at[6].deadline = UST_MS(200);
    belt.at[6].part.hold = ALWAYS;
    START();
    expect_end(UST_E_DEADLINE, UST_FAILED, 6);
}

HOST_TEST(a_chunk_that_is_always_cut_short_is_given_up_after_max_attempts_alone) {
    OPEN_BELT(20);
    belt.at[6].part.hold = ALWAYS;
    START(.max_attempts = 3);
    wait_until(belt.sunk == 6);
    for (uint32_t runs = 1; runs <= 1 + 3; runs++) {
        wait_until(belt.records[6].begun == runs);
        if (runs > 1)
            expect_number(info().pending, 1);
        signal_worker(SIGKILL);
    }
    expect_words(expect_end(UST_E_WORKER_LOST, UST_UNKNOWN, 6)->detail, "max_attempts");
    expect_number(belt.records[6].begun, 1 + 3);
    expect_all_freed();
}

static ust_status give_a_byte(void *context, ust_chunk *chunk) {
    (void)context;
    chunk->size = 1;
    return UST_OK;
}

static ust_status submit_poison(void *context, ust_chunk *chunk) {
    struct part part = {.lasts = UST_MS(20), .deed = ILLEGAL_ADDRESS};
    const uint64_t null = 0;
    (void)context;
    return ust_chunk_submit(
        chunk,
        UST_JOB(UST_STEPS(UST_ZERO(.to = chunk->device_result, .size = sizeof(struct record)),
                          UST_LAUNCH(.kernel = play_kernel, ONE_THREAD,
                                     UST_ARGS(UST_OUT(chunk->device_result), UST_VALUE(part),
                                              UST_VALUE(null), UST_VALUE(null))))));
}

static ust_status refuse_result(void *context, const ust_chunk *chunk) {
    (void)context;
    (void)chunk;
    return FAILURE;
}

HOST_TEST(the_poison_of_one_pipeline_does_not_end_another) {
    OPEN_BELT(1);
    belt.at[0].part = (struct part){.lasts = UST_MS(300), .hold = 1};
    START();
    wait_until(belt.records[0].begun);
    ust_actor poisoned;
    assert_ok(
        ust_pipeline_spawn(sys, device,
                           UST_PIPELINE(.source = give_a_byte, .compute = submit_poison,
                                        .sink = refuse_result, .chunk_size = CHUNK, .slots = 1),
                           &poisoned));
    expect_status(ust_pipeline_run(sys, poisoned, NULL), UST_E_FAULT);
    expect_whole(1);
}

/* Sends a job for each message, its own completions included. */
static ust_status keep_busy(ust_system *system, void *state, const ust_message *message) {
    (void)state;
    (void)message;
    return submit_cue(CUE(.lasts = UST_MS(10), .idempotent = true), UST_TO(ust_self(system), 0));
}

DEVICE_TEST(a_poison_chunk_is_named_on_a_device_that_is_never_idle) {
    OPEN_BELT(1);
    belt.at[0].part = (struct part){.lasts = UST_MS(50), .deed = ILLEGAL_ADDRESS};
    ust_actor busy;
    assert_ok(ust_spawn(sys, UST_ACTOR(.receive = keep_busy), &busy));
    for (int i = 0; i < 8; i++)
        assert_ok(ust_send(sys, busy, 0, NULL, 0));
    wait_until(begun(0));
    START();
    expect_end(UST_E_FAULT, UST_FAILED, 0);
    cr_expect_leq(belt.records[0].begun, 2);
    assert_ok(ust_kill(sys, busy));
}

HOST_TEST(a_chunk_that_is_cut_short_by_kills_does_not_wait_for_other_work) {
    OPEN_BELT(1);
    belt.at[0].part.hold = 2;
    uint64_t other = HOLD(.hold = ALWAYS, .idempotent = true);
    START();
    for (uint32_t runs = 1; runs <= 2; runs++) {
        wait_until(belt.records[0].begun == runs);
        signal_worker(SIGKILL);
    }
    expect_whole(1);
    release(other);
    assert_done(other);
}

HOST_TEST(any_number_of_kills_and_faults_fails_no_run_that_makes_progress) {
    OPEN_BELT(8);
    for (size_t i = 0; i < 8; i++)
        belt.at[i].part.hold = ALWAYS;
    START(.slots = 1, .max_attempts = 2);
    for (size_t i = 0; i < 8; i++) {
        wait_until(belt.sunk == i);
        for (uint32_t runs = 1; runs <= 2; runs++) {
            wait_until(belt.records[i].begun == runs);
            uint64_t faults = info().faults;
            if (runs == 1)
                signal_worker(SIGKILL);
            else
                assert_ok(submit_cue(CUE(.deed = TRAP), UST_NOWHERE));
            wait_until(info().faults > faults);
        }
        wait_until(belt.records[i].begun == 3);
        belt.records[i].released = 1;
    }
    expect_whole(8);
    expect_number(info().faults, 16);
}

HOST_TEST(kills_at_any_stage_lose_and_double_no_chunk) {
    OPEN_BELT(MOST_CHUNKS - 1);
    for (size_t i = 0; i < MOST_CHUNKS; i += 16) /* so that the run outlasts the kills */
        belt.at[i].source_waits = true;
    START();
    for (size_t i = 0; i < MOST_CHUNKS; i += 16) {
        wait_until(belt.sunk == i);
        belt.at[i].source_waits = false;
        nanosleep(&(struct timespec){.tv_nsec = UST_US(3) * (long)i}, NULL); /* varies the stage */
        fail_over();
    }
    expect_whole(MOST_CHUNKS - 1);
    expect_all_freed();
}

HOST_TEST(a_stale_buffer_of_the_program_ends_the_run) {
    OPEN_BELT(20);
    belt.table = make_buffer(UST_MEMORY_DEVICE, 4);
    belt.at[5].source_waits = true;
    START();
    wait_until(belt.sunk == 5);
    fail_over();
    belt.at[5].source_waits = false;
    expect_end(UST_E_STALE, UST_NOT_STARTED, 5);
}

HOST_TEST(a_stop_waits_for_the_callbacks_but_not_for_a_running_job) {
    OPEN_BELT(20);
    belt.at[5].sink_waits = belt.at[8].source_waits = true;
    belt.at[6].part.hold = 1;
    START();
    wait_until(belt.sink_calls == 6 && belt.records[6].begun && belt.source_calls == 9);
    assert_ok(ust_stop(sys, belt.actor, UST_OK));
    wait_until(belt.interrupts);
    belt.at[5].sink_waits = false;
    expect_end(UST_E_CANCELLED, UST_NOT_STARTED, 6);
    belt.records[6].released = 1;
    wait_until(!info().pending && !info().memory_used);
}

HOST_TEST(a_run_ends_when_it_is_killed_or_its_device_or_system_closes) {
    OPEN_BELT(0);
    for (int way = 0; way < 3; way++) {
        belt_reset(BYTES(20));
        belt.at[3].source_waits = true;
        START();
        wait_until(belt.sunk == 3 && belt.source_calls == 4);
        if (way == 0) {
            assert_ok(ust_kill(sys, belt.actor));
        } else if (way == 1) {
            assert_ok(ust_stop(sys, ust_device_actor(device), UST_OK));
            wait_until(info().health == UST_HEALTH_CLOSED);
            belt.at[3].source_waits = false;
        } else {
            assert_ok(ust_system_shutdown(sys, PATIENCE));
        }
        expect_end(way ? UST_E_SHUTDOWN : UST_E_KILLED, UST_NOT_STARTED, 3);
        if (way == 1)
            OPEN_BELT(0);
    }
}

static ust_status submit_nothing(void *context, ust_chunk *chunk) {
    (void)context;
    (void)chunk;
    return UST_OK;
}

static ust_status submit_twice_and_ask_too_much(void *context, ust_chunk *chunk) {
    (void)context;
    expect_ok(ust_chunk_submit(chunk, UST_JOB()));
    expect_refusal(ust_chunk_submit(chunk, UST_JOB()), UST_E_INVALID, "already");
    chunk->result_size = CHUNK + 1;
    return UST_OK;
}

static ust_status submit_a_copy(void *context, ust_chunk *chunk) {
    (void)context;
    ust_chunk copy = *chunk;
    ust_status status = ust_chunk_submit(&copy, UST_JOB());
    expect_refusal(status, UST_E_INVALID, "not the one");
    return status;
}

static ust_status submit_no_grid(void *context, ust_chunk *chunk) {
    (void)context;
    return ust_chunk_submit(chunk, UST_JOB(UST_STEPS(UST_LAUNCH(.kernel = play_kernel))));
}

static ust_status submit_no_arguments(void *context, ust_chunk *chunk) {
    (void)context;
    return ust_chunk_submit(chunk,
                            UST_JOB(UST_STEPS(UST_LAUNCH(.kernel = play_kernel, ONE_THREAD))));
}

HOST_TEST(a_mistake_in_a_callback_ends_the_run_with_its_name) {
    static const struct {
        ust_status (*compute)(void *, ust_chunk *);
        ust_status status;
        ust_outcome outcome;
        const char *words;
    } mistakes[] = {{submit_nothing, UST_E_INVALID, UST_FAILED, "ust_chunk_submit"},
                    {submit_twice_and_ask_too_much, UST_E_INVALID, UST_FAILED, "result_size"},
                    {submit_a_copy, UST_E_INVALID, UST_FAILED, "compute failed"},
                    {submit_no_grid, UST_E_BAD_SHAPE, UST_NOT_STARTED, "grid.x"},
                    {submit_no_arguments, UST_E_BAD_ARGUMENTS, UST_FAILED, "4 parameters"},
                    {NULL, UST_E_INVALID, UST_FAILED, "above chunk_size"}};
    OPEN_BELT(0);
    for (size_t i = 0; i < LENGTH(mistakes); i++) {
        belt_reset(BYTES(20));
        belt.piece = mistakes[i].compute ? CHUNK : CHUNK + 1;
        START(.compute = mistakes[i].compute);
        expect_words(expect_end(mistakes[i].status, mistakes[i].outcome, 0)->detail,
                     mistakes[i].words);
        expect_all_freed();
    }
    expect_unharmed();
}

HOST_TEST(a_pipeline_that_is_refused_or_never_run_keeps_nothing) {
    OPEN_BELT(3);
    ust_pipeline_report report = {0};
    expect_refusal(ust_pipeline_spawn(sys, device, NULL, &belt.actor), UST_E_INVALID, "source");
    expect_refusal(ust_pipeline_spawn(NULL, device, NULL, &belt.actor), UST_E_INVALID, "system");
    expect_refusal(belt_spawn(UST_PIPELINE(.slots = UST_MAX_PIPELINE_SLOTS + 1)), UST_E_LIMIT,
                   "slots");
    expect_status(belt_spawn(UST_PIPELINE(.result_size = SIZE_MAX)), UST_E_DEVICE_MEMORY);
    expect_refusal(ust_chunk_submit(&(ust_chunk){0}, UST_JOB()), UST_E_INVALID, "chunk");
    assert_ok(belt_spawn(UST_PIPELINE()));
    assert_ok(ust_stop(sys, belt.actor, UST_OK));
    assert_ok(ust_join(sys, belt.actor, PATIENCE, NULL));
    wait_until(!info().memory_used);
    expect_refusal(ust_pipeline_run(sys, belt.actor, &report), UST_E_INVALID, "struct_size");
    report.struct_size = sizeof report;
    expect_status(ust_pipeline_run(sys, belt.actor, &report), UST_E_DEAD);
    expect_status(report.status, UST_E_DEAD);
    expect_number(belt.source_calls, 0);
}

HOST_TEST(a_pipeline_runs_once_and_fills_as_much_of_a_report_as_the_caller_has) {
    OPEN_BELT(3);
    ust_pipeline_report report = {.struct_size = offsetof(ust_pipeline_report, bytes), .bytes = 7};
    assert_ok(belt_spawn(UST_PIPELINE()));
    expect_ok(ust_pipeline_run(sys, belt.actor, &report));
    cr_expect(report.chunks == 3 && report.bytes == 7);

    belt_reset(BYTES(3));
    belt.at[1].source_waits = true;
    START();
    expect_status(ust_pipeline_run(sys, belt.actor, NULL), UST_E_INVALID);
    belt.at[1].source_waits = false;
    expect_whole(3);
}

HOST_TEST(a_run_is_reported_in_the_size_that_its_request_names_and_needs_one) {
    OPEN_BELT(3);
    assert_ok(belt_spawn(UST_PIPELINE()));
    expect_status(
        ust_ask_wait(sys, belt.actor, UST_ASK_PIPELINE_RUN, NULL, 0, PATIENCE, NULL, NULL),
        UST_E_INVALID);
    expect_number(belt.source_calls, 0);
    ust_pipeline_report report = {.bytes = 7};
    size_t size = offsetof(ust_pipeline_report, bytes);
    expect_ok(ust_ask_wait(sys, belt.actor, UST_ASK_PIPELINE_RUN, &size, sizeof size, PATIENCE,
                           &report, &size));
    cr_expect(report.struct_size == size && report.chunks == 3 && report.bytes == 7);
}

HOST_TEST(a_supervisor_stops_a_pipeline_in_its_turn_and_restarts_none) {
    ust_actor supervisor, found;
    OPEN_BELT(2);
    assert_ok(ust_supervisor_spawn(sys, NULL, &supervisor));
    START(.supervisor = supervisor, .name = "belt");
    expect_whole(2);
    wait_until(ust_lookup(sys, "belt", &found) == UST_E_NOT_FOUND);
    expect_all_freed();

    belt_reset(BYTES(20));
    belt.at[3].source_waits = true;
    START(.supervisor = supervisor);
    wait_until(belt.sunk == 3);
    assert_ok(belt_spawn(UST_PIPELINE(.supervisor = supervisor))); /* it may never start */
    assert_ok(ust_stop(sys, supervisor, UST_OK));
    cr_expect_eq(next_message()->status, UST_E_SHUTDOWN);
    assert_ok(ust_join(sys, supervisor, PATIENCE, NULL));
    expect_all_freed();
    expect_status(belt_spawn(UST_PIPELINE(.supervisor = supervisor)), UST_E_DEAD);
    expect_all_freed();
}
